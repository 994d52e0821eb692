/* Memory that the application shares with the daemon and its neighbours. */
#include "libcoll/client/comm.h"

int coll_mem_alloc(coll_comm *comm, size_t bytes, void **buf)
{
    int code = buf ? comm_check(comm)
                   : refuse(COLL_EINVAL, "coll_mem_alloc: buf is NULL; pass where to store it");

    if (code)
        return code;
    *buf = heap_lend(&comm->session->heap, bytes);
    if (!*buf)
        return refuse(COLL_ENOMEM,
                      "coll_mem_alloc: no room for %zu bytes; check the size, the node's memory "
                      "and ulimit -v",
                      bytes);
    return COLL_OK;
}

int coll_mem_free(void *buf)
{
    uint64_t offset;

    if (!buf)
        return COLL_OK;
    for (struct session *session = session_newest(); session; session = session->older)
        if (arena_offset(&session->heap.arena, buf, 0, &offset) &&
            (session->state == SESSION_FORKED || heap_reclaim(&session->heap, buf)))
            return COLL_OK;
    return refuse(COLL_EINVAL, "coll_mem_free: %p is not from coll_mem_alloc, or was freed before",
                  buf);
}
