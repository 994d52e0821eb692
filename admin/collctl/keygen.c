/* collctl keygen: a new cluster key. */
#include "admin/collctl/command.h"
#include "admin/collctl/terminal.h"
#include "daemon/peers/key.h"
#include "daemon/serve/watch/answers.h"

static enum status run_keygen(const struct command *command)
{
    const char *path = command->operands[0];
    struct error err;

    if (key_generate(path, &err) < 0)
        return complain(STATUS_PROBLEM, "%s", err.text);
    if (command->json)
        return print_json(json_pack("{s:o}", "key_file", answer_text(path)));
    printf("Wrote a new key to %s. Copy it to every node, readable by colld's user alone.\n",
           printable(path).text);
    return STATUS_OK;
}

const struct verb verb_keygen = {
    .name = "keygen",
    .operands = "FILE",
    .summary = "write a new cluster key, never over an existing file",
    .min_operands = 1,
    .max_operands = 1,
    .run = run_keygen,
};
