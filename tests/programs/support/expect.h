/* Checks for test programs. One that fails prints its place and ends the process. */
#ifndef SUPPORT_EXPECT_H
#define SUPPORT_EXPECT_H

#include <coll.h>

#define EXPECT(condition) ((condition) ? (void)0 : expect_failed(__FILE__, __LINE__, #condition))
#define EXPECT_CODE(call, code) EXPECT((call) == (code))
#define EXPECT_OK(call) EXPECT_CODE(call, COLL_OK)
#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))

[[noreturn]] void expect_failed(const char *file, int line, const char *condition);

/* Zeroed memory. Never NULL. */
void *expect_memory(size_t count, size_t size);

#endif
