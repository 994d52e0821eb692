/* Reads libconfig text strictly. Every error is "ORIGIN:LINE: cause; remedy", with a negative
 * errno.
 *
 * Keys match in any letter case. A getter whose key is absent leaves its result as it was and
 * returns 0, so set the default first; the same goes for a NULL group. */
#ifndef FABRIC_SETTINGS_H
#define FABRIC_SETTINGS_H

#include <errno.h>
#include <libconfig.h>

#include "daemon/fabric/names.h"
#include "libcoll/core/error.h"

#define SETTINGS_BYTES_MAX (16 * MIB)

struct settings {
    config_t config;
    const config_setting_t *root;
    const char *origin;
    struct error *err; /* where every call on these settings reports */
};

/* Reads a file of up to SETTINGS_BYTES_MAX. The caller frees *text, which ends with a NUL. */
int settings_read_file(const char *path, char **text, size_t *length, struct error *err);

/* After success, call settings_close(). Until then 'origin' and 'err' must stay valid, and
 * 'settings' must not move. */
int settings_parse(struct settings *settings, const char *text, size_t length, const char *origin,
                   struct error *err);
int settings_load(struct settings *settings, const char *path, struct error *err);
void settings_close(struct settings *settings);

/* Reports a fault at a setting's line and yields -EINVAL. The arguments may include err->text. */
#define settings_fail(settings, at, ...)                                                           \
    (error_set((settings)->err, __VA_ARGS__), settings_locate(settings, at), -EINVAL)
void settings_locate(const struct settings *settings, const config_setting_t *at);

/* NULL if absent. */
const config_setting_t *settings_get(const config_setting_t *group, const char *key);

/* Refuses anything but a group that has only these keys, each once. 'keys' ends with NULL. */
int settings_check_keys(const struct settings *settings, const config_setting_t *group,
                        const char *const *keys);
/* Refuses a group without the key, showing 'example' as its value. */
int settings_require(const struct settings *settings, const config_setting_t *group,
                     const char *key, const char *example);

/* The items of a list or array. Any other setting is a list of itself, and NULL is an empty one. */
unsigned settings_count(const config_setting_t *list);
const config_setting_t *settings_item(const config_setting_t *list, unsigned index);

/* Getters. With a NULL key they read 'group' itself, which suits the items of a list. */

/* *value is not empty, and lives until settings_close(). */
int settings_string(const struct settings *settings, const config_setting_t *group, const char *key,
                    const char **value);
int settings_bool(const struct settings *settings, const config_setting_t *group, const char *key,
                  bool *value);
int settings_uint(const struct settings *settings, const config_setting_t *group, const char *key,
                  uint32_t min, uint32_t max, uint32_t *value);
/* *index is the value's place in 'choices', which ends with NULL. */
int settings_choice(const struct settings *settings, const config_setting_t *group, const char *key,
                    const char *const *choices, unsigned *index);
/* These three take the spellings of units.h. */
int settings_size(const struct settings *settings, const config_setting_t *group, const char *key,
                  uint64_t *bytes);
int settings_rate(const struct settings *settings, const config_setting_t *group, const char *key,
                  double *bytes_per_second);
int settings_seconds(const struct settings *settings, const config_setting_t *group,
                     const char *key, double *seconds);
/* Appends a hostlist, or a list of them, to 'names', which may grow to 'limit'. */
int settings_hostlist(const struct settings *settings, const config_setting_t *group,
                      const char *key, uint32_t limit, struct names *names);

#endif
