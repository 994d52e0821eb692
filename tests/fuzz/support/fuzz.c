#include "tests/fuzz/support/fuzz.h"

#include <sanitizer/common_interface_defs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

void fuzz_abort(const char *file, int line, const char *condition)
{
    struct error summary;

    /* The daemon's log takes up stderr, so that is closed. */
    error_set(&summary, "%s:%d: false: %s", file, line, condition);
    __sanitizer_report_error_summary(summary.text);
    abort();
}

void demand_sentence(const struct error *err)
{
    size_t length = strnlen(err->text, ERROR_TEXT_MAX);

    DEMAND(length > 0 && length < ERROR_TEXT_MAX);
    for (size_t i = 0; i < length; i++)
        DEMAND((uint8_t)err->text[i] >= ' ');
}

void input_read(struct input *input, void *to, size_t bytes)
{
    size_t taken = min_u64(bytes, input->left);

    memset(to, 0, bytes);
    if (taken)
        memcpy(to, input->at, taken);
    input->at += taken;
    input->left -= taken;
}

uint8_t input_byte(struct input *input)
{
    uint8_t value;

    input_read(input, &value, sizeof(value));
    return value;
}

uint16_t input_short(struct input *input)
{
    uint16_t value;

    input_read(input, &value, sizeof(value));
    return value;
}

uint64_t input_number(struct input *input)
{
    uint64_t digits = input_byte(input);
    uint8_t form = input_byte(input);
    uint64_t value = (digits << form % 64) - (form >> 6 & 1);

    return form >> 7 ? ~value : value;
}

struct memory_file memory_file_create(const void *bytes, size_t size)
{
    struct memory_file file = {.fd = memfd_create("fuzz", MFD_CLOEXEC)};

    DEMAND(file.fd >= 0 && fchmod(file.fd, 0600) == 0);
    DEMAND(write(file.fd, bytes, size) == (ssize_t)size);
    snprintf(file.path, sizeof(file.path), "/proc/self/fd/%d", file.fd);
    return file;
}
