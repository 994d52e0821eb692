#include "daemon/map/traffic.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define FIELDS_MAX 8
#define BLANKS " \t"
#define COLUMNS "SOURCE DESTINATION BYTES [MESSAGES [KIND]]"

const char *const traffic_kind_names[] = {"all", "p2p", "collective", nullptr};

struct fields {
    char *items[FIELDS_MAX];
    unsigned count; /* may be more than it holds */
};

/* The lines of Open MPI's monitoring files, by their first word. Those that are not counted sum up
 * the others again. */
static const struct monitored {
    const char *tag;
    enum traffic_kind kind;
    bool counted, reversed;
} monitored[] = {
    {"E", TRAFFIC_P2P, true, false},
    {"I", TRAFFIC_COLLECTIVE, true, false},
    {"S", TRAFFIC_P2P, true, false},
    {"R", TRAFFIC_P2P, true, true},
    {.tag = "C"},
    {.tag = "D"},
    {.tag = "O2A"},
    {.tag = "A2O"},
    {.tag = "A2A"},
};

int traffic_add(struct traffic_matrix *matrix, struct traffic_flow flow, struct error *err)
{
    size_t n = matrix->n_flows;

    matrix->n_ranks = max_u64(matrix->n_ranks, max_u64(flow.from, flow.to) + 1);
    if (flow.from == flow.to || flow.bytes == 0)
        return 0;
    if (n == TRAFFIC_FLOWS_MAX)
        return fail(err, -E2BIG, "past the limit of %u flows; leave out the lightest",
                    TRAFFIC_FLOWS_MAX);

    struct traffic_flow *flows = room_for_one(matrix->flows, n, sizeof(flow));

    if (!flows)
        return fail(err, -ENOMEM, "out of memory");
    matrix->flows = flows;
    matrix->flows[matrix->n_flows++] = flow;
    return 0;
}

static int compare_flows(const void *a, const void *b)
{
    const struct traffic_flow *x = a, *y = b;

    if (x->from != y->from)
        return x->from < y->from ? -1 : 1;
    if (x->to != y->to)
        return x->to < y->to ? -1 : 1;
    return (x->bytes > y->bytes) - (x->bytes < y->bytes);
}

void traffic_sort(struct traffic_matrix *matrix)
{
    size_t sorted = 1;

    while (sorted < matrix->n_flows &&
           compare_flows(&matrix->flows[sorted - 1], &matrix->flows[sorted]) <= 0)
        sorted++;
    if (sorted < matrix->n_flows)
        qsort(matrix->flows, matrix->n_flows, sizeof(*matrix->flows), compare_flows);
}

/* Without the blanks and quotes around it. */
static char *trim(char *text)
{
    size_t length = strlen(text += strspn(text, BLANKS "\""));

    while (length && strchr(BLANKS "\"", text[length - 1]))
        length--;
    text[length] = '\0';
    return text;
}

/* As strsep(), but a field in quotes is whole, as a spreadsheet writes "1,500". */
static char *next_field(char **line, const char *separators)
{
    char *field = *line;

    if (!field)
        return nullptr;

    char *start = field + (*separators == ' ' ? 0 : strspn(field, BLANKS));
    char *close = *start == '"' ? strchr(start + 1, '"') : nullptr;

    *line = close ? close : field;
    strsep(line, separators);
    return field;
}

/* Empty fields count, unless blanks are the separators or the line ends with them. */
static struct fields split(char *line, const char *separators)
{
    struct fields fields = {.count = 0};
    unsigned count = 0;

    for (char *field; (field = next_field(&line, separators));) {
        if (!*(field = trim(field)) && *separators == ' ')
            continue;
        if (count < FIELDS_MAX)
            fields.items[count] = field;
        count++;
        if (*field)
            fields.count = count;
    }
    return fields;
}

static bool is_whole(const char *text)
{
    return *text && !text[strspn(text, "0123456789")];
}

static int read_rank(const char *text, const char *what, uint32_t *rank, struct error *err)
{
    if (!is_whole(text))
        return fail(err, -EINVAL, "the %s '%.40s' is not a rank; write a whole number, from 0 on",
                    what, text);
    *rank = min_u64(strtoull(text, nullptr, 10), MAP_RANKS_MAX);
    if (*rank == MAP_RANKS_MAX)
        return fail(err, -E2BIG, "the %s %.40s is past the limit of %u ranks; number them from 0",
                    what, text, MAP_RANKS_MAX);
    return 0;
}

static int read_amount(const char *text, const char *what, double *amount, struct error *err)
{
    char *end;

    *amount = strtod(text, &end);
    if (*text == '-' && !*end)
        return fail(err, -EINVAL, "%.40s %s is negative; write 0 or more", text, what);
    if (!isdigit((unsigned char)*text) || *end)
        return fail(err, -EINVAL, "'%.40s' is not a number of %s; write one like 4096 or 1.5e6",
                    text, what);
    if (*amount > 0x1p64)
        return fail(err, -E2BIG, "%.40s %s is past the limit of 2^64; scale all lines down", text,
                    what);
    return 0;
}

/* 'texts' are the source, the destination, the bytes and the messages. */
static int read_flow(struct traffic_reader *reader, const char *const *texts,
                     enum traffic_kind kind, struct error *err)
{
    struct traffic_flow flow;
    double messages;
    int rc;

    if ((rc = read_rank(texts[0], "source", &flow.from, err)) < 0 ||
        (rc = read_rank(texts[1], "destination", &flow.to, err)) < 0 ||
        (rc = read_amount(texts[2], "bytes", &flow.bytes, err)) < 0 ||
        (rc = read_amount(texts[3], "messages", &messages, err)) < 0)
        return rc;
    flow.bytes += messages * reader->message_bytes;
    if (flow.bytes > 0x1p64)
        flow.bytes = 0x1p64;
    if (reader->kind != TRAFFIC_ALL && reader->kind != kind)
        flow.bytes = 0;
    return traffic_add(&reader->matrix, flow, err);
}

static int read_monitored(struct traffic_reader *reader, const struct monitored *type, char *line,
                          struct error *err)
{
    struct fields fields = split(line, BLANKS);
    char *const *words = fields.items;

    if (fields.count < 7 || strcmp(words[4], "bytes") != 0 || strcmp(words[6], "msgs") != 0)
        return fail(err, -EINVAL,
                    "this is not a whole line of Open MPI's monitoring, such as "
                    "'%s 0 1 3000 bytes 3 msgs sent'; profile the job again",
                    type->tag);
    return read_flow(
        reader,
        (const char *[]){words[1 + type->reversed], words[2 - type->reversed], words[3], words[5]},
        type->kind, err);
}

static bool is_header(const struct fields *fields)
{
    for (unsigned i = 0; i < fields->count && i < FIELDS_MAX; i++)
        if (strspn(fields->items[i], "0123456789+-."))
            return false;
    return true;
}

/* Columns go by their place, so a header that shows another order must not be passed over. */
static int check_header(const struct fields *fields, bool by_blanks, struct error *err)
{
    const char *third = fields->items[2];
    bool third_counts = strcasestr(third, "message") || strcasestr(third, "msg");
    unsigned n = min_u64(fields->count, FIELDS_MAX), bytes = 0;

    while (bytes < n && !strcasestr(fields->items[bytes], "byte"))
        bytes++;
    if (!*fields->items[0])
        return fail(err, -EINVAL,
                    "the first column has no heading, like one of row numbers; use " COLUMNS);
    /* Between blanks, a heading may be several words. */
    if (bytes < 2 || (bytes > 2 && bytes < n && (third_counts || !by_blanks)))
        return fail(err, -EINVAL, "the header shows columns in another order; use " COLUMNS);
    return 0;
}

/* The stretches between tabs that hold any text. */
static unsigned count_cells(const char *line)
{
    unsigned count = 0;

    for (; *(line += strspn(line, BLANKS)); line += strcspn(line, "\t"))
        count++;
    return count;
}

/* One kind of separator on a line, so that "0 1 1,500" is refused and not misread. */
static int read_plain(struct traffic_reader *reader, char *line, struct error *err)
{
    const char *separators = strchr(line, ';') ? ";" : strchr(line, ',') ? "," : BLANKS;
    unsigned cells = *separators == ' ' ? count_cells(line) : 0;
    struct fields fields = split(line, separators);
    char *const *words = fields.items;
    bool is_first = !reader->has_rows;
    unsigned headings = reader->headings;

    if (!fields.count)
        return 0;
    reader->has_rows = true;
    reader->headings = 0;
    if (is_first && fields.count >= 3 && is_header(&fields)) {
        reader->headings = cells >= 3 ? cells : fields.count;
        return check_header(&fields, *separators == ' ', err);
    }
    /* R and pandas put row numbers first, under no heading. */
    if (headings && fields.count > headings)
        return fail(err, -EINVAL,
                    "%u fields under %u headings, as if the first held row numbers; remove "
                    "those, or give each column a heading",
                    fields.count, headings);
    if (fields.count < 3 || fields.count > 5)
        return fail(err, -EINVAL,
                    "%u field%s; write " COLUMNS ", between either blanks, commas or semicolons",
                    fields.count, fields.count == 1 ? "" : "s");

    bool collective = fields.count == 5 && strcasecmp(words[4], "collective") == 0;
    if (fields.count == 5 && !collective && strcasecmp(words[4], "p2p") != 0)
        return fail(err, -EINVAL, "'%.40s' is not a kind; write p2p or collective", words[4]);
    return read_flow(
        reader, (const char *[]){words[0], words[1], words[2], fields.count > 3 ? words[3] : "0"},
        collective ? TRAFFIC_COLLECTIVE : TRAFFIC_P2P, err);
}

/* "# ranks N" counts those that sent nothing too. A spreadsheet pads it with empty fields. */
static int read_comment(struct traffic_reader *reader, char *comment, struct error *err)
{
    struct fields fields = split(comment, BLANKS ",;");

    if (fields.count != 2 || strcmp(fields.items[0], "ranks") != 0 || !is_whole(fields.items[1]))
        return 0;

    uint64_t ranks = strtoull(fields.items[1], nullptr, 10);
    if (ranks > MAP_RANKS_MAX)
        return fail(err, -E2BIG, "%.40s ranks are past the limit of %u; map a smaller job",
                    fields.items[1], MAP_RANKS_MAX);
    reader->matrix.n_ranks = max_u64(reader->matrix.n_ranks, ranks);
    return 0;
}

static const struct monitored *monitored_type(const char *line)
{
    size_t length = strcspn(line, BLANKS);

    for (size_t i = 0; isupper((unsigned char)*line) && i < ARRAY_LEN(monitored); i++)
        if (strlen(monitored[i].tag) == length && memcmp(line, monitored[i].tag, length) == 0)
            return &monitored[i];
    return nullptr;
}

static int read_line(struct traffic_reader *reader, struct error *err)
{
    char *line = reader->line;

    line[reader->length] = '\0';
    line += byte_order_mark(line);

    char *comment = line, *row = strsep(&comment, "#");
    const struct monitored *type = monitored_type(row);
    if (type && (reader->has_rows || strpbrk(row, "0123456789"))) /* else a header: "S D BYTES" */
        return type->counted ? read_monitored(reader, type, row, err) : 0;
    if (reader->is_cut && !comment)
        return fail(err, -E2BIG, "the line is past the limit of %d bytes; write one flow on each",
                    TRAFFIC_LINE_MAX);
    return comment && !*trim(row) ? read_comment(reader, comment, err)
                                  : read_plain(reader, row, err);
}

static int locate(const struct traffic_reader *reader, int rc, struct error *err)
{
    return fail(err, rc, "%s:%zu: %s", reader->origin, reader->line_number, err->text);
}

static int end_line(struct traffic_reader *reader, struct error *err)
{
    int rc = reader->is_cut ? 0 : read_line(reader, err);

    if (rc < 0)
        return locate(reader, rc, err);
    reader->line_number++;
    reader->length = 0;
    reader->is_cut = false;
    return 0;
}

/* A line that is too long is judged at once, by its start. */
static int add_character(struct traffic_reader *reader, char c, struct error *err)
{
    if (!c)
        return fail(err, -EINVAL, "a NUL byte is not text; save the file as UTF-8");
    if (reader->length < TRAFFIC_LINE_MAX) {
        reader->line[reader->length++] = c;
    } else if (!reader->is_cut) {
        reader->is_cut = true;
        return read_line(reader, err);
    }
    return 0;
}

void traffic_begin_file(struct traffic_reader *reader, const char *origin)
{
    reader->origin = origin;
    reader->line_number = 1;
    reader->headings = 0;
    reader->has_rows = reader->after_return = false;
}

int traffic_feed(struct traffic_reader *reader, const char *text, size_t size, struct error *err)
{
    int rc = 0;

    for (size_t i = 0; i < size && rc == 0; reader->after_return = text[i++] == '\r') {
        if (text[i] == '\r' || text[i] == '\n')
            rc = text[i] == '\n' && reader->after_return ? 0 : end_line(reader, err);
        else if ((rc = add_character(reader, text[i], err)) < 0)
            locate(reader, rc, err);
    }
    return rc;
}

int traffic_end_file(struct traffic_reader *reader, struct error *err)
{
    return end_line(reader, err);
}
