/* The daemon's log: one line on standard error for each event. */
#ifndef SYSTEM_LOG_H
#define SYSTEM_LOG_H

/* 'node' starts each line, and must stay valid. */
void log_open(const char *node);
void log_line(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
