/* Work that may block or take long, done on a thread beside the event loop. */
#ifndef SYSTEM_ERRAND_H
#define SYSTEM_ERRAND_H

struct event_base;
struct errand;

struct errand_ops {
    /* On a thread of its own, so it may touch only 'work' and what never changes. */
    void (*run)(void *work);
    /* From the event loop, unless the errand was cancelled. The errand no longer exists. */
    void (*done)(void *work);
    /* Last, in every case, and on either thread. */
    void (*release)(void *work);
};

/* Takes over 'work', also on failure, which gives NULL and sets errno. */
struct errand *errand_start(struct event_base *base, const struct errand_ops *ops, void *work);

/* Never waits for run(). Accepts NULL. */
void errand_cancel(struct errand *errand);

#endif
