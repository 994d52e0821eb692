/* How records spread. A daemon tells the other end of a connection which record it has, and one
 * that lacks it fetches it, a piece at a time and from one peer only. This works on any connection
 * that has proved the key, whichever config its ends run. */
#include <inttypes.h>
#include <stdlib.h>

#include "daemon/peers/parts.h"

#define PIECE_BYTES MIB

/* In frame.control.message. */
enum news_message {
    NEWS_HAVE,
    NEWS_WANT,
    NEWS_PIECE, /* its bytes follow */
};

struct news {
    struct stamp stamp;
    uint64_t length, offset;
};

static void send_news(struct connection *connection, enum news_message message, struct news news,
                      struct text piece)
{
    char *payload = malloc(sizeof(news) + piece.length);

    if (!payload) {
        connection_doom(connection, "out of memory for the config");
        return;
    }
    memcpy(payload, &news, sizeof(news));
    memcpy(payload + sizeof(news), piece.bytes, piece.length);
    connection_say(connection, FRAME_NEWS, message, payload, sizeof(news) + piece.length);
    free(payload);
}

static struct news own_news(const struct peers *peers)
{
    if (!peers->newest)
        return (struct news){};
    return (struct news){peers->newest->stamp, peers->newest->encoded.length, 0};
}

void news_tell(struct connection *connection)
{
    send_news(connection, NEWS_HAVE, own_news(connection->peers), (struct text){"", 0});
}

static void tell_all(struct list *connections)
{
    LIST_EACH (connection, connections, struct connection, node)
        if (connection_is_proven(connection))
            news_tell(connection);
}

void peers_announce(struct peers *peers, struct record *record)
{
    record_release(peers->newest);
    peers->newest = record_hold(record);
    peers->switching = true;
    tell_all(&peers->connections);
    tell_all(&peers->strangers);
}

bool peers_have_news(const struct peers *peers)
{
    LIST_EACH (connection, &peers->connections, struct connection, node)
        if (connection->stage == CONNECTION_USED &&
            stamp_beats(&peers->newest->stamp, &connection->has))
            return false;
    return true;
}

void news_forget(struct connection *connection)
{
    struct fetch *fetch = &connection->peers->fetch;

    if (fetch->from != connection)
        return;
    free(fetch->bytes);
    *fetch = (struct fetch){};
}

static void want_more(const struct fetch *fetch)
{
    send_news(fetch->from, NEWS_WANT, (struct news){fetch->stamp, fetch->length, fetch->filled},
              (struct text){"", 0});
}

static void start_fetch(struct connection *connection, const struct news *news)
{
    struct fetch *fetch = &connection->peers->fetch;

    if (fetch->from && !stamp_beats(&news->stamp, &fetch->stamp))
        return;
    free(fetch->bytes);
    *fetch = (struct fetch){connection, news->stamp, news->length, 0,
                            news->length <= RECORD_BYTES_MAX ? malloc(news->length + 1) : nullptr};
    if (fetch->bytes)
        want_more(fetch);
    else
        connection_doom(connection, "no memory for its config of %" PRIu64 " bytes", news->length);
}

/* The two ends run different configs, and neither has anything to teach the other. */
static void part(struct connection *connection, const struct stamp *common)
{
    const char *name = connection->auth.theirs.name;
    struct error why;

    connection->parted = true;
    if (common->epoch) {
        connection_doom(connection, "%s or this node does not run epoch %" PRIu64 " yet", name,
                        common->epoch);
        return;
    }
    error_set(&why,
              "%s runs a different fabric (digest %016" PRIx64 ", here %016" PRIx64
              "); give all nodes the same one with 'collctl push'",
              name, connection->auth.theirs.digest, connection->auth.mine.digest);
    handshake_refuse(connection, why.text);
}

/* The record of a node that is on its own would leave a whole cluster standing alone. */
static void keep_to_itself(struct connection *connection, const struct stamp *own)
{
    struct error why;

    error_set(&why,
              "this node is on its own in epoch %" PRIu64 ", and takes no earlier config from %s; "
              "to join, stop this daemon and remove 'config' from its state directory",
              own->epoch, connection->auth.theirs.name);
    handshake_refuse(connection, why.text);
}

static void on_have(struct connection *connection, const struct news *news)
{
    const struct peers *peers = connection->peers;
    struct stamp own = own_news(peers).stamp;

    connection->has = news->stamp;
    if (stamp_beats(&news->stamp, &own))
        start_fetch(connection, news);
    else if (connection->stage == CONNECTION_ESTRANGED && !stamp_beats(&own, &news->stamp))
        part(connection, &own);
    else if (peers->config.fabric->n_daemons == 1 && !peers->switching)
        keep_to_itself(connection, &own);
}

/* A record that has been overtaken is not sent: the news of the next is on its way. */
static void on_want(struct connection *connection, const struct news *news)
{
    const struct record *record = connection->peers->newest;

    if (!record || news->stamp.digest != record->stamp.digest ||
        news->offset >= record->encoded.length)
        return;
    send_news(connection, NEWS_PIECE, *news,
              (struct text){record->encoded.bytes + news->offset,
                            min_u64(record->encoded.length - news->offset, PIECE_BYTES)});
}

static void finish_fetch(struct connection *connection)
{
    struct peers *peers = connection->peers;
    struct fetch fetch = peers->fetch;
    struct record *record;
    struct error err;

    peers->fetch = (struct fetch){};
    if (record_decode(fetch.bytes, fetch.length, &record, &err) < 0) {
        error_set(&err, "the config of %s %s; upgrade this node", connection->auth.theirs.name,
                  err.text);
        handshake_refuse(connection, err.text);
        return;
    }
    peers->config.learned(peers->config.receiver.context, record);
    record_release(record);
}

static void on_piece(struct connection *connection, const struct news *news, struct text piece)
{
    struct fetch *fetch = &connection->peers->fetch;

    if (fetch->from != connection || news->stamp.digest != fetch->stamp.digest ||
        news->offset != fetch->filled || piece.length > fetch->length - fetch->filled)
        return;
    memcpy(fetch->bytes + fetch->filled, piece.bytes, piece.length);
    fetch->filled += piece.length;
    if (fetch->filled < fetch->length)
        want_more(fetch);
    else
        finish_fetch(connection);
}

void news_receive(struct connection *connection, const struct frame *frame, const void *payload)
{
    const struct news *news = payload;

    if (!auth_check(&connection->auth, frame, payload) || frame->length < sizeof(*news)) {
        connection_doom(connection, "news of the config was changed on its way; check the network");
        return;
    }
    /* A long record on a slow link must not count against the handshake's deadline. */
    connection->ticks = 0;
    if (frame->control.message == NEWS_HAVE)
        on_have(connection, news);
    else if (frame->control.message == NEWS_WANT)
        on_want(connection, news);
    else if (frame->control.message == NEWS_PIECE)
        on_piece(connection, news,
                 (struct text){(const char *)(news + 1), frame->length - sizeof(*news)});
}
