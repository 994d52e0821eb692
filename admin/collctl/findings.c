#include "admin/collctl/findings.h"

#include <stdarg.h>

#include "daemon/serve/watch/answers.h"

#define DETAILS_SHOWN 4

static const char *const level_names[] = {[PROBLEM] = "problem", [ADVICE] = "advice"};

void findings_add(json_t *findings, enum level level, const struct fault *fault, const char *node,
                  const char *format, ...)
{
    json_t *of_level = entry_of(findings, level_names[level]);
    struct error detail;
    va_list args;

    if (!json_object_get(of_level, fault->text))
        json_object_set_new(of_level, fault->text,
                            json_pack("{s:s,s:s,s:s,s:{},s:[],s:s}", "level", level_names[level],
                                      "check", fault->check, "text", fault->text, "nodes",
                                      "details", "remedy", fault->remedy));

    json_t *finding = json_object_get(of_level, fault->text);

    if (node)
        json_object_set_new(json_object_get(finding, "nodes"), node, json_string(node));
    if (!format)
        return;
    va_start(args, format);
    vsnprintf(detail.text, sizeof(detail.text), format, args);
    va_end(args);
    json_array_append_new(json_object_get(finding, "details"), answer_text(detail.text));
}

static int by_text(const json_t *a, const json_t *b)
{
    return strverscmp(json_string_value(a), json_string_value(b));
}

json_t *findings_list(json_t *findings)
{
    json_t *list = json_array(), *finding;
    const char *text;

    for (size_t level = 0; level < ARRAY_LEN(level_names); level++)
        json_object_foreach(json_object_get(findings, level_names[level]), text, finding)
        {
            json_t *listed = json_copy(finding);

            json_object_set_new(listed, "nodes",
                                sorted_values(json_object_get(finding, "nodes"), by_text));
            json_object_set_new(listed, "details",
                                sorted_values(json_object_get(finding, "details"), by_text));
            json_array_append_new(list, listed);
        }
    return list;
}

size_t findings_count(const json_t *list, enum level level)
{
    size_t n = 0;

    EACH_ITEM (finding, list)
        n += says(finding, "level", level_names[level]);
    return n;
}

static void print_finding(const json_t *finding)
{
    const json_t *details = json_object_get(finding, "details");
    size_t nodes = count_of(finding, "nodes"), n = json_array_size(details);

    putchar('\n');
    paint(says(finding, "level", level_names[PROBLEM]) ? RED : YELLOW,
          "%s: ", string_of(finding, "level"));
    paint(BOLD, "%s", string_of(finding, "text"));
    if (nodes)
        printf(": %s", names_in(json_object_get(finding, "nodes")).text);
    if (nodes > DETAILS_SHOWN)
        printf(" (%zu nodes)", nodes);
    putchar('\n');
    for (size_t i = 0; i < n && i < DETAILS_SHOWN; i++)
        printf("    %s\n", printable(json_string_value(json_array_get(details, i))).text);
    print_more(n, DETAILS_SHOWN);
    printf("  Remedy: %s.\n", string_of(finding, "remedy"));
}

void findings_print(const json_t *list)
{
    EACH_ITEM (finding, list)
        print_finding(finding);
}
