#include "daemon/fabric/settings.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/fabric/hostlist.h"
#include "daemon/fabric/screen.h"
#include "daemon/fabric/units.h"

static int refuse_length(const char *origin, struct error *err)
{
    return fail(err, -E2BIG, "%s: larger than the limit of %s; name nodes with hostlists", origin,
                format_size(SETTINGS_BYTES_MAX).text);
}

static int refuse_file(const char *path, int code, struct error *err)
{
    return fail(err, -code, "cannot read %s: %s; check the path and its permissions", path,
                strerror(code));
}

/* Stops soon after SETTINGS_BYTES_MAX. NULL when out of memory. */
static char *read_bounded(FILE *file, size_t *length)
{
    char *text = nullptr, block[4096];
    FILE *copy = open_memstream(&text, length);
    bool copied = true;

    if (!copy)
        return nullptr;
    for (size_t total = 0; copied && !feof(file) && !ferror(file) && total <= SETTINGS_BYTES_MAX;) {
        size_t got = fread(block, 1, sizeof(block), file);

        copied = fwrite(block, 1, got, copy) == got;
        total += got;
    }

    int cause = errno;

    if (fclose(copy) == 0 && copied) {
        errno = cause;
        return text;
    }
    free(text);
    return nullptr;
}

int settings_read_file(const char *path, char **text, size_t *length, struct error *err)
{
    FILE *file = fopen(path, "re");

    *text = nullptr;
    if (!file)
        return refuse_file(path, errno, err);

    char *buffer = read_bounded(file, length);
    int rc = !buffer || ferror(file)        ? refuse_file(path, errno, err)
             : *length > SETTINGS_BYTES_MAX ? refuse_length(path, err)
                                            : 0;
    fclose(file);
    if (rc == 0 && buffer) {
        *text = buffer;
        return 0;
    }
    free(buffer);
    return rc;
}

static int refuse_nul(const struct settings *settings, const char *text)
{
    unsigned line = 1;

    for (; *text; text++)
        line += *text == '\n';
    return fail(settings->err, -EINVAL, "%s:%u: a NUL byte is not text; save the file as UTF-8",
                settings->origin, line);
}

static const char *syntax_remedy(const char *cause)
{
    if (strstr(cause, "duplicate"))
        return "give each setting once";
    if (strstr(cause, "mismatched"))
        return "[ ] holds plain values of one type, so use ( ) for anything else";
    return "write settings as name = value; with text in double quotes, groups in { }, and lists "
           "of groups in ( ) with commas between them";
}

static int read_screened(struct settings *settings, char *text)
{
    config_t *config = &settings->config;
    unsigned line;

    if (screen_text(text, &line, settings->err) < 0)
        return fail(settings->err, -EINVAL, "%s:%u: %s", settings->origin, line,
                    settings->err->text);
    config_init(config);
    if (config_read_string(config, text)) {
        settings->root = config_root_setting(config);
        return 0;
    }
    error_set(settings->err, "%s:%d: %s; %s", settings->origin, config_error_line(config),
              config_error_text(config), syntax_remedy(config_error_text(config)));
    config_destroy(config);
    return -EINVAL;
}

int settings_parse(struct settings *settings, const char *text, size_t length, const char *origin,
                   struct error *err)
{
    char *copy;

    *settings = (struct settings){.origin = origin, .err = err};
    if (length > SETTINGS_BYTES_MAX)
        return refuse_length(origin, err);
    if (memchr(text, '\0', length))
        return refuse_nul(settings, text);
    if (asprintf(&copy, "%.*s\n", (int)length, text) < 0)
        return fail(err, -ENOMEM, "out of memory");

    int rc = read_screened(settings, copy);
    free(copy);
    return rc;
}

int settings_load(struct settings *settings, const char *path, struct error *err)
{
    char *text;
    size_t length;
    int rc = settings_read_file(path, &text, &length, err);

    if (text)
        rc = settings_parse(settings, text, length, path, err);
    free(text);
    return rc;
}

void settings_close(struct settings *settings)
{
    config_destroy(&settings->config);
}

void settings_locate(const struct settings *settings, const config_setting_t *at)
{
    unsigned line = config_setting_source_line(at);

    error_set(settings->err, "%s:%u: %s", settings->origin, line ? line : 1, settings->err->text);
}

const config_setting_t *settings_get(const config_setting_t *group, const char *key)
{
    if (!group || !key)
        return group;
    for (int i = 0; config_setting_is_group(group) && i < config_setting_length(group); i++) {
        const config_setting_t *member = config_setting_get_elem(group, i);

        if (strcasecmp(config_setting_name(member), key) == 0)
            return member;
    }
    return nullptr;
}

/* An item of a list goes by the list's name. */
static const char *name_of(const config_setting_t *setting)
{
    while (setting && !config_setting_name(setting))
        setting = config_setting_parent(setting);
    return setting ? config_setting_name(setting) : "the file";
}

/* Finds 'word', a 'what', in a list that ends with NULL. */
static int find_word(const struct settings *settings, const config_setting_t *at, const char *what,
                     const char *word, const char *const *words, unsigned *index)
{
    struct error all = {""};
    unsigned count = 0;

    for (; words[count]; count++)
        if (strcasecmp(word, words[count]) == 0) {
            *index = count;
            return 0;
        }
    for (unsigned i = 0; i < count; i++)
        error_set(&all, "%s%s%s", all.text, i ? ", " : "", words[i]);
    return settings_fail(settings, at, "unknown %s '%.60s'; did you mean '%s'? Known here: %s",
                         what, word, nearest_name(word, words, count), all.text);
}

int settings_check_keys(const struct settings *settings, const config_setting_t *group,
                        const char *const *keys)
{
    if (group && !config_setting_is_group(group))
        return settings_fail(settings, group, "'%s' needs a group here; write { %s = ...; }",
                             name_of(group), keys[0]);
    for (int i = 0; group && i < config_setting_length(group); i++) {
        const config_setting_t *member = config_setting_get_elem(group, i);
        unsigned known;

        if (find_word(settings, member, "setting", name_of(member), keys, &known) < 0)
            return -EINVAL;
        if (settings_get(group, keys[known]) != member)
            return settings_fail(settings, member, "'%s' is set twice; remove one", keys[known]);
    }
    return 0;
}

int settings_require(const struct settings *settings, const config_setting_t *group,
                     const char *key, const char *example)
{
    if (settings_get(group, key))
        return 0;
    return settings_fail(settings, group, "%s lacks '%s'; add it, as in %s = %s;", name_of(group),
                         key, key, example);
}

static bool is_list(const config_setting_t *setting)
{
    return config_setting_is_list(setting) || config_setting_is_array(setting);
}

unsigned settings_count(const config_setting_t *list)
{
    return !list ? 0 : is_list(list) ? config_setting_length(list) : 1;
}

const config_setting_t *settings_item(const config_setting_t *list, unsigned index)
{
    return is_list(list) ? config_setting_get_elem(list, index) : list;
}

int settings_string(const struct settings *settings, const config_setting_t *group, const char *key,
                    const char **value)
{
    const config_setting_t *setting = settings_get(group, key);

    if (!setting)
        return 0;

    const char *text = config_setting_get_string(setting);
    if (!text || !*text)
        return settings_fail(settings, setting, "'%s' needs text here; give it in double quotes",
                             name_of(setting));
    *value = text;
    return 0;
}

int settings_bool(const struct settings *settings, const config_setting_t *group, const char *key,
                  bool *value)
{
    const config_setting_t *setting = settings_get(group, key);

    if (!setting)
        return 0;
    if (config_setting_type(setting) != CONFIG_TYPE_BOOL)
        return settings_fail(settings, setting, "'%s' is a switch; write true or false, unquoted",
                             name_of(setting));
    *value = config_setting_get_bool(setting);
    return 0;
}

/* A number or a string, as text; anything else is "". */
static const char *scalar_text(const config_setting_t *setting, struct quantity *buffer)
{
    switch (config_setting_type(setting)) {
    case CONFIG_TYPE_STRING:
        return config_setting_get_string(setting);
    case CONFIG_TYPE_INT:
    case CONFIG_TYPE_INT64:
        snprintf(buffer->text, sizeof(buffer->text), "%lld", config_setting_get_int64(setting));
        return buffer->text;
    case CONFIG_TYPE_FLOAT:
        snprintf(buffer->text, sizeof(buffer->text), "%.15g", config_setting_get_float(setting));
        return buffer->text;
    default:
        return "";
    }
}

int settings_uint(const struct settings *settings, const config_setting_t *group, const char *key,
                  uint32_t min, uint32_t max, uint32_t *value)
{
    const config_setting_t *setting = settings_get(group, key);
    struct quantity buffer;
    char *end;

    if (!setting)
        return 0;

    const char *text = scalar_text(setting, &buffer);
    long long number = strtoll(text, &end, 10);
    if (end == text || *end || number < min || number > max)
        return settings_fail(settings, setting,
                             "'%s' cannot be '%.40s'; give a whole number from %u to %u",
                             name_of(setting), text, min, max);
    *value = number;
    return 0;
}

int settings_choice(const struct settings *settings, const config_setting_t *group, const char *key,
                    const char *const *choices, unsigned *index)
{
    const config_setting_t *setting = settings_get(group, key);
    const char *word = nullptr;
    int rc = settings_string(settings, setting, nullptr, &word);

    return word ? find_word(settings, setting, name_of(setting), word, choices, index) : rc;
}

/* Gives a place to the sentence of a parser that knows of none. */
static int placed(const struct settings *settings, const config_setting_t *at, int rc)
{
    if (rc == 0)
        return 0;
    error_set(settings->err, "%s: %s", name_of(at), settings->err->text);
    settings_locate(settings, at);
    return rc;
}

int settings_size(const struct settings *settings, const config_setting_t *group, const char *key,
                  uint64_t *bytes)
{
    const config_setting_t *at = settings_get(group, key);
    struct quantity buffer;

    if (!at)
        return 0;
    return placed(settings, at, parse_size(scalar_text(at, &buffer), bytes, settings->err));
}

static int get_real(const struct settings *settings, const config_setting_t *at,
                    int (*parse)(const char *, double *, struct error *), double *value)
{
    struct quantity buffer;

    return at ? placed(settings, at, parse(scalar_text(at, &buffer), value, settings->err)) : 0;
}

int settings_rate(const struct settings *settings, const config_setting_t *group, const char *key,
                  double *bytes_per_second)
{
    return get_real(settings, settings_get(group, key), parse_rate, bytes_per_second);
}

int settings_seconds(const struct settings *settings, const config_setting_t *group,
                     const char *key, double *seconds)
{
    return get_real(settings, settings_get(group, key), parse_seconds, seconds);
}

int settings_hostlist(const struct settings *settings, const config_setting_t *group,
                      const char *key, uint32_t limit, struct names *names)
{
    const config_setting_t *list = settings_get(group, key);
    int rc = 0;

    if (list && settings_count(list) == 0)
        return settings_fail(settings, list, "'%s' is empty; list names as in \"n[0-15]\"",
                             name_of(list));
    for (unsigned i = 0; rc == 0 && i < settings_count(list); i++) {
        const config_setting_t *item = settings_item(list, i);
        const char *text = "";

        rc = settings_string(settings, item, nullptr, &text);
        if (rc == 0)
            rc = placed(settings, item, hostlist_expand(text, limit, names, settings->err));
    }
    return rc;
}
