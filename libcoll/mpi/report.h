/* What the adapter tells the user: lines on standard error, and errors raised through MPI. */
#ifndef MPI_REPORT_H
#define MPI_REPORT_H

#include "libcoll/mpi/bind.h"

#define SENTENCE_MAX 1024

/* Print "coll: " and a line. */
void say(const char *format, ...) __attribute__((format(printf, 1, 2)));
[[noreturn]] void die(const char *format, ...) __attribute__((cold, format(printf, 1, 2)));

/* Makes an MPI error code of 'class' for which MPI_Error_string() gives the sentence. */
int error_make(int class, const char *format, ...) __attribute__((cold, format(printf, 2, 3)));

/* The same for 'result', which libcoll has just returned to this thread. */
int error_from_coll(int result);

/* Hands 'code' to the error handler of 'comm', and returns it if the handler returns. */
int error_raise(MPI_Comm comm, int code);

#endif
