#include "daemon/peers/record.h"

#include <inttypes.h>
#include <jansson.h>
#include <sodium.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define MAGIC "colld config "
/* The first line is the magic, the format and the digest of all that follows. */
#define FIRST_LINE MAGIC "%d %016" PRIx64 "\n"
#define FIRST_LINE_BYTES (sizeof(MAGIC "1 0123456789abcdef\n") - 1)

static uint64_t digest_of(const char *encoded, size_t length)
{
    uint64_t hash[crypto_generichash_BYTES_MIN / sizeof(uint64_t)];

    crypto_generichash((uint8_t *)hash, sizeof(hash), (const uint8_t *)encoded + FIRST_LINE_BYTES,
                       length - FIRST_LINE_BYTES, nullptr, 0);
    return hash[0];
}

static json_t *write_head(const struct record *fields)
{
    json_t *drained = json_array();

    for (uint32_t i = 0; i < fields->drained.count; i++)
        json_array_append_new(drained, json_string(fields->drained.items[i]));
    return json_pack("{s:I,s:I,s:s,s:s,s:o,s:I}", "epoch", (json_int_t)fields->stamp.epoch, "time",
                     (json_int_t)fields->stamp.time, "change", fields->change, "by", fields->by,
                     "drained", drained, "config_bytes", (json_int_t)fields->config.length);
}

static bool write_text(struct text text, FILE *out)
{
    return !text.length || fwrite(text.bytes, 1, text.length, out) == text.length;
}

int record_create(const struct record *fields, struct record **record, struct error *err)
{
    char *bytes = nullptr, first[FIRST_LINE_BYTES + 1];
    size_t length = 0;
    FILE *out = open_memstream(&bytes, &length);
    json_t *head = write_head(fields);
    bool written = out && head && fprintf(out, FIRST_LINE, RECORD_FORMAT, UINT64_C(0)) > 0 &&
                   json_dumpf(head, out, 0) == 0 && fputc('\n', out) != EOF &&
                   write_text(fields->config, out) && write_text(fields->previous, out);

    json_decref(head);
    if (!out || fclose(out) != 0 || !written) {
        free(bytes);
        return fail(err, -ENOMEM, "out of memory for the config");
    }
    snprintf(first, sizeof(first), FIRST_LINE, RECORD_FORMAT, digest_of(bytes, length));
    memcpy(bytes, first, FIRST_LINE_BYTES);
    return record_decode(bytes, length, record, err);
}

static int check_first_line(struct record *record, struct error *err)
{
    const struct text *encoded = &record->encoded;
    char first[FIRST_LINE_BYTES + 1] = "", expected[sizeof(first)];

    if (encoded->length < FIRST_LINE_BYTES || memcmp(encoded->bytes, MAGIC, strlen(MAGIC)) != 0)
        return fail(err, -EBADMSG, "is no stored config");
    memcpy(first, encoded->bytes, FIRST_LINE_BYTES);

    long format = strtol(first + strlen(MAGIC), nullptr, 10);

    if (format > RECORD_FORMAT)
        return fail(err, -EPROTONOSUPPORT, "has format %ld, and this release reads up to %d",
                    format, RECORD_FORMAT);
    record->stamp.digest = digest_of(encoded->bytes, encoded->length);
    snprintf(expected, sizeof(expected), FIRST_LINE, RECORD_FORMAT, record->stamp.digest);
    return strcmp(first, expected) == 0 ? 0 : fail(err, -EBADMSG, "does not match its checksum");
}

static bool read_head(struct record *record, json_t *head, struct text rest)
{
    json_int_t epoch, time, config_bytes;
    const char *change, *by;
    json_t *drained;

    if (json_unpack(head, "{s:I,s:I,s:s,s:s,s:o,s:I}", "epoch", &epoch, "time", &time, "change",
                    &change, "by", &by, "drained", &drained, "config_bytes", &config_bytes) < 0 ||
        epoch < 0 || time < 0 || (uint64_t)config_bytes > rest.length)
        return false;
    record->stamp.epoch = (uint64_t)epoch;
    record->stamp.time = (uint64_t)time;
    snprintf(record->change, sizeof(record->change), "%s", change);
    snprintf(record->by, sizeof(record->by), "%s", by);
    record->config = (struct text){rest.bytes, (size_t)config_bytes};
    record->previous = (struct text){rest.bytes + config_bytes, rest.length - (size_t)config_bytes};
    for (size_t i = 0; i < json_array_size(drained); i++) {
        const char *name = json_string_value(json_array_get(drained, i));

        if (!name || names_add(&record->drained, name) < 0)
            return false;
    }
    return true;
}

static int read_fields(struct record *record, struct error *err)
{
    const char *line = record->encoded.bytes + FIRST_LINE_BYTES;
    const char *end = record->encoded.bytes + record->encoded.length;
    const char *newline = memchr(line, '\n', (size_t)(end - line));
    json_t *head = newline ? json_loadb(line, (size_t)(newline - line), 0, nullptr) : nullptr;
    bool sound =
        head && read_head(record, head, (struct text){newline + 1, (size_t)(end - newline - 1)});

    json_decref(head);
    return sound ? 0 : fail(err, -EBADMSG, "has a damaged header");
}

int record_decode(char *bytes, size_t length, struct record **decoded, struct error *err)
{
    struct record *record = malloc(sizeof(*record));

    if (!record) {
        free(bytes);
        return fail(err, -ENOMEM, "does not fit in memory");
    }
    *record = (struct record){.encoded = {bytes, length}, .holders = 1};

    int rc = check_first_line(record, err);

    if (rc == 0)
        rc = read_fields(record, err);
    if (rc == 0)
        *decoded = record;
    else
        record_release(record);
    return rc;
}

int record_read(int fd, struct record **record, struct error *err)
{
    struct stat status;

    if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) ||
        (uint64_t)status.st_size > RECORD_BYTES_MAX)
        return fail(err, -EBADMSG, "is no stored config");

    char *bytes = malloc((size_t)status.st_size + 1);
    ssize_t length = bytes ? pread(fd, bytes, (size_t)status.st_size, 0) : -1;

    if (length >= 0)
        return record_decode(bytes, (size_t)length, record, err);
    error_set(err, "cannot be read: %m");
    free(bytes);
    return -EIO;
}

int record_write(const struct record *record, int fd)
{
    for (struct text left = record->encoded; left.length;) {
        ssize_t written = write(fd, left.bytes, left.length);

        if (written < 0)
            return -errno;
        left = (struct text){left.bytes + written, left.length - (size_t)written};
    }
    return 0;
}

int record_as_file(const struct record *record)
{
    int fd = memfd_create("coll-config", MFD_CLOEXEC);

    if (fd < 0 || record_write(record, fd) == 0)
        return fd;
    close(fd);
    return -1;
}

struct record *record_hold(struct record *record)
{
    atomic_fetch_add(&record->holders, 1);
    return record;
}

void record_release(struct record *record)
{
    if (!record || atomic_fetch_sub(&record->holders, 1) > 1)
        return;
    names_clear(&record->drained);
    free((char *)record->encoded.bytes);
    free(record);
}

struct error record_describe(const struct record *record)
{
    struct error sentence;
    struct tm when = {};
    char date[32] = "";

    gmtime_r(&(time_t){(time_t)record->stamp.time}, &when);
    strftime(date, sizeof(date), "%F %T UTC", &when);
    error_set(&sentence, "epoch %" PRIu64 " (%s by %s, %s)", record->stamp.epoch, record->change,
              record->by, date);
    return sentence;
}
