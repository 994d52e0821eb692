#include "libcoll/client/session.h"

thread_local struct error last_error;

const char *coll_last_error(void)
{
    return last_error.text;
}

const char *coll_strerror(int code)
{
    static const char *const sentences[] = {
        [-COLL_OK] = "success",
        [-COLL_EINVAL] = "invalid argument",
        [-COLL_ENODAEMON] = "no daemon",
        [-COLL_EMISMATCH] = "ranks disagree about a call",
        [-COLL_EPEER] = "a rank or node is gone",
        [-COLL_ETIMEOUT] = "timed out",
        [-COLL_ENOMEM] = "out of resources",
        [-COLL_EABORTED] = "aborted",
        [-COLL_EVERSION] = "library and daemon versions differ",
    };

    return code <= 0 && code > -(int)ARRAY_LEN(sentences) ? sentences[-code] : "unknown error";
}
