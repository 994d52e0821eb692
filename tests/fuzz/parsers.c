/* Every parser of text. The first byte picks one, and the rest is its text. A refusal must come
 * with a sentence, and what is accepted must make sense. */
#include <getopt.h>
#include <inttypes.h>
#include <math.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "admin/import/import.h"
#include "daemon/fabric/hostlist.h"
#include "daemon/fabric/route.h"
#include "daemon/fabric/units.h"
#include "daemon/map/traffic.h"
#include "daemon/peers/key.h"
#include "daemon/peers/record.h"
#include "daemon/serve/options.h"
#include "libcoll/client/ancestor.h"
#include "libcoll/client/launcher.h"
#include "tests/fuzz/support/fuzz.h"

#define NAMES_MAX 2000
#define MAPPED_RANKS_MAX 100
#define PATTERN_RANKS_MAX 512

static void use_fabric(struct fabric *fabric)
{
    uint32_t last = fabric->n_daemons - 1;

    DEMAND(fabric->n_hosts > 0 && fabric->n_hosts <= fabric->n_daemons);
    DEMAND(fabric_find(fabric, fabric->vertices[last].name) == last);
    if (last) {
        DEMAND(fabric_adjacent(fabric, 0, route_next_daemon(fabric, 0, last, 0)));
        DEMAND(fabric_neighbours(fabric, last, nullptr, 0) > 0);
    }
    fabric_free(fabric);
}

static bool fabric_conf(char *text, size_t size, struct error *err)
{
    struct fabric *fabric;
    bool accepted = fabric_parse(text, size, "fabric.conf", &fabric, err) == 0;

    if (accepted)
        use_fabric(fabric);
    return accepted;
}

static bool shape(char *text, [[maybe_unused]] size_t size, struct error *err)
{
    struct fabric *fabric;
    bool accepted = fabric_from_shape(text, &fabric, err) == 0;

    if (accepted)
        use_fabric(fabric);
    return accepted;
}

static bool colld_conf(char *text, size_t size, struct error *err)
{
    static struct options options;
    struct memory_file file = memory_file_create(text, size);
    char *arguments[] = {"colld", "--config", file.path, nullptr};

    optind = 0;

    bool accepted = options_read(3, arguments, &options, err) == OPTIONS_RUN;

    DEMAND(!accepted || (options.detour_after > 0 && options.dead_after > options.detour_after &&
                         options.dead_after * SECOND < (double)INT64_MAX));
    close(file.fd);
    return accepted;
}

static void demand_round_trip(const struct names *names)
{
    struct names again = {};
    struct error err;
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);

    hostlist_write(out, (const char *const *)names->items, names->count);
    fclose(out);
    DEMAND(hostlist_expand(text, NAMES_MAX, &again, &err) == 0 && again.count == names->count);
    for (uint32_t i = 0; i < names->count; i++)
        DEMAND(strcmp(names->items[i], again.items[i]) == 0);
    names_clear(&again);
    free(text);
}

static bool hostlist(char *text, [[maybe_unused]] size_t size, struct error *err)
{
    struct names names = {};
    bool accepted = hostlist_expand(text, NAMES_MAX, &names, err) == 0;

    if (accepted)
        demand_round_trip(&names);
    names_clear(&names);
    return accepted;
}

static bool units(char *text, [[maybe_unused]] size_t size, struct error *err)
{
    uint64_t bytes;
    double value;

    if (parse_size(text, &bytes, err) == 0)
        DEMAND(*format_size(bytes).text);
    if (parse_rate(text, &value, err) == 0)
        DEMAND(isfinite(value) && value > 0 && *format_rate(value).text);
    if (parse_seconds(text, &value, err) < 0)
        return false;
    DEMAND(isfinite(value) && value >= 0 && *format_seconds(value).text);
    return true;
}

static bool key_file(char *text, size_t size, struct error *err)
{
    struct memory_file file = memory_file_create(text, size);
    uint8_t key[AUTH_KEY_BYTES];
    bool accepted = key_load(file.path, key, err) == 0;

    DEMAND(!accepted || size >= 2 * sizeof(key));
    close(file.fd);
    return accepted;
}

/* As if they were another process's arguments or environment. */
static void search_strings(const struct strings *strings)
{
    const char *found[] = {strings_option(strings, "-p"), strings_variable(strings, "RANK")};

    for (size_t i = 0; i < ARRAY_LEN(found); i++)
        DEMAND(!found[i] ||
               (uintptr_t)found[i] - (uintptr_t)strings->text + strlen(found[i]) <= strings->bytes);
}

/* A variable on each line. */
static bool environment(char *text, size_t size, struct error *err)
{
    char **kept = environ, **variables = calloc(size + 1, sizeof(*variables)), *line;
    struct strings strings = {text, size};
    struct sockaddr_un address;
    struct launch launch;
    uint64_t timeout_ns;

    for (size_t n = 0; (line = strsep(&text, "\n"));)
        if (*line)
            variables[n++] = line;
    environ = variables;
    search_strings(&strings);

    bool accepted = launcher_timeout(&timeout_ns, err) == 0 &&
                    launcher_socket(&address, err) == 0 && launcher_detect(&launch, err) == 0;

    environ = kept;
    DEMAND(!accepted ||
           (launch.rank < launch.size && memchr(launch.label, 0, sizeof(launch.label))));
    free(variables);
    return accepted;
}

static bool import(enum import_format format, char *text, size_t size, struct error *err)
{
    struct import_request request = {.format = format,
                                     .file = fmemopen(text, size, "r"),
                                     .origin = "file",
                                     .oversubscription = 1};
    struct import_result result;
    struct fabric *fabric;
    bool accepted = import_fabric(&request, &result, err) == 0;

    if (accepted) {
        DEMAND(fabric_parse(result.text, strlen(result.text), "text", &fabric, err) == 0);
        DEMAND(fabric->digest == result.fabric->digest);
        use_fabric(fabric);
    }
    import_result_clear(&result);
    fclose(request.file);
    return accepted;
}

static bool slurm(char *text, size_t size, struct error *err)
{
    return import(IMPORT_SLURM, text, size, err);
}

static bool ibnetdiscover(char *text, size_t size, struct error *err)
{
    return import(IMPORT_IBNETDISCOVER, text, size, err);
}

/* The checksum is made right, or no input would get past it. */
static bool stored_config(char *text, size_t size, struct error *err)
{
    uint64_t hash[2];
    struct record *record;
    char *bytes;
    size_t length;
    FILE *out = open_memstream(&bytes, &length);

    crypto_generichash((uint8_t *)hash, sizeof(hash), (const uint8_t *)text, size, nullptr, 0);
    fprintf(out, "colld config 1 %016" PRIx64 "\n", hash[0]);
    fwrite(text, 1, size, out);
    fclose(out);
    if (record_decode(bytes, length, &record, err) < 0)
        return false;
    DEMAND(record->config.length + record->previous.length < size);
    demand_sentence((struct error[]){record_describe(record)});
    record_release(record);
    return true;
}

static void demand_mapping(const struct traffic_matrix *matrix, size_t choice)
{
    static const char *const shapes[] = {"torus:3x4", "mesh:2x2x3", "fat-tree:4x3"};
    static const uint32_t idle[] = {11, 0, 1, 2, 4, 5, 7, 8, 9, 10};
    uint32_t hosts[MAPPED_RANKS_MAX], usual[MAPPED_RANKS_MAX];
    struct fabric *fabric;
    struct error err;

    DEMAND(fabric_from_shape(shapes[choice % ARRAY_LEN(shapes)], &fabric, &err) == 0);

    struct map_request request = {fabric,
                                  matrix,
                                  idle,
                                  ARRAY_LEN(idle),
                                  .effort = 60000,
                                  .ranks_per_host = div_ceil(matrix->n_ranks, ARRAY_LEN(idle))};
    map_default(&request, usual);
    DEMAND(map_job(&request, hosts) == 0);
    DEMAND(map_hop_bytes(fabric, matrix, hosts) <= map_hop_bytes(fabric, matrix, usual));
    fabric_free(fabric);
}

static bool use_matrix(struct traffic_matrix *matrix, size_t size, bool accepted)
{
    for (size_t i = 0; i < matrix->n_flows; i++) {
        struct traffic_flow flow = matrix->flows[i];

        DEMAND(max_u64(flow.from, flow.to) < matrix->n_ranks && matrix->n_ranks <= MAP_RANKS_MAX);
        DEMAND(flow.bytes > 0 && flow.bytes <= 0x1p64);
    }
    traffic_sort(matrix);
    if (accepted && matrix->n_ranks && matrix->n_ranks <= MAPPED_RANKS_MAX)
        demand_mapping(matrix, size);
    free(matrix->flows);
    return accepted;
}

static bool traffic_file(char *text, size_t size, struct error *err)
{
    struct traffic_reader reader = {.message_bytes = 100};

    traffic_begin_file(&reader, "traffic");

    bool accepted = traffic_feed(&reader, text, size / 2, err) == 0 &&
                    traffic_feed(&reader, text + size / 2, size - size / 2, err) == 0 &&
                    traffic_end_file(&reader, err) == 0;
    return use_matrix(&reader.matrix, size, accepted);
}

/* A large pattern that is within the limits would only take the fuzzer's time. */
static bool traffic_pattern(char *text, size_t size, struct error *err)
{
    struct traffic_matrix matrix = {};
    double ranks = 1;

    for (char *at = text; *(at += strcspn(at, "0123456789"));)
        ranks *= (double)strtoull(at, &at, 10);
    if (ranks > PATTERN_RANKS_MAX && ranks <= MAP_RANKS_MAX)
        return true;

    bool accepted = traffic_of_pattern(text, &matrix, err) == 0;
    return use_matrix(&matrix, size, accepted);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* In the order of seeds.py. */
    static bool (*const parsers[])(char *text, size_t size, struct error *err) = {
        fabric_conf, shape, colld_conf,    hostlist,      units,        key_file,
        environment, slurm, ibnetdiscover, stored_config, traffic_file, traffic_pattern};
    struct input input = {data, size};
    size_t parser = input_byte(&input) % ARRAY_LEN(parsers), length = input.left;
    char *text = malloc(length + 1);
    struct error err = {""};

    input_read(&input, text, length + 1);
    if (!parsers[parser](text, length, &err))
        demand_sentence(&err);
    free(text);
    return 0;
}
