/* Collective file I/O, in a parallel grep -F -f WORDS TEXT >OUT. Only rank 0 reads, so the file
 * server sees one reader however large the job is: it broadcasts WORDS, and deals TEXT out. Then
 * all ranks write their lines into OUT at once, each at the offset that a scan gives it. OUT must
 * be on a file system that lets several nodes write to one file.
 *
 *     cc -O2 -D_GNU_SOURCE files.c $(pkg-config --cflags --libs coll) -o files
 *     collrun -n 4 --topology torus:2x2 ./files WORDS TEXT OUT
 */
#include <coll.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SHARE_BYTES (256 << 10) /* of TEXT, for each rank in each round */

struct text {
    char *data;
    size_t bytes;
};

static void check(int code)
{
    if (code != COLL_OK) {
        fprintf(stderr, "%s\n", coll_last_error());
        exit(1);
    }
}

/* A rank that gives up just exits. The others' calls then fail, and name it. */
static void need(bool success, const char *what)
{
    if (!success) {
        perror(what);
        exit(1);
    }
}

/* Reads whole lines into 'shares' shares of about 'bytes' each, and stores their sizes. */
static struct text read_shares(FILE *file, const char *path, size_t bytes, int shares,
                               size_t *sizes)
{
    struct text text;
    FILE *memory = open_memstream(&text.data, &text.bytes);
    char *line = nullptr;
    size_t room = 0;
    ssize_t length;

    need(memory, path);
    for (int share = 0; share < shares; share++)
        for (sizes[share] = 0; sizes[share] < bytes && !feof(file) && !ferror(file) &&
                               (length = getline(&line, &room, file)) > 0;) {
            /* This takes the place of getline's NUL. */
            if (line[length - 1] != '\n')
                line[length++] = '\n';
            sizes[share] += fwrite(line, 1, (size_t)length, memory);
        }
    need(!ferror(file) && !ferror(memory) && fclose(memory) == 0, path);
    free(line);
    return text;
}

/* Every rank gets the whole file. */
static struct text read_for_all(coll_comm *world, const char *path)
{
    struct text text = {nullptr, 0};

    if (coll_rank(world) == 0) {
        FILE *file = fopen(path, "r");

        need(file, path);
        text = read_shares(file, path, SIZE_MAX, 1, &(size_t){0});
        fclose(file);
    }
    check(coll_bcast(world, &text.bytes, sizeof(text.bytes), COLL_U8, 0));
    if (!text.data)
        text.data = malloc(text.bytes + 1);
    need(text.data, path);
    check(coll_bcast(world, text.data, text.bytes, COLL_U8, 0));
    return text;
}

/* Every rank gets its next share of a file that rank 0 has open. Returns false at the end. */
static bool read_share(coll_comm *world, FILE *file, const char *path, struct text *mine)
{
    size_t *sizes = calloc(coll_size(world), sizeof(*sizes));
    struct text all = {nullptr, 0};

    need(sizes, path);
    if (file)
        all = read_shares(file, path, SHARE_BYTES, coll_size(world), sizes);
    check(coll_bcast(world, sizes, coll_size(world) * sizeof(*sizes), COLL_U8, 0));
    mine->bytes = sizes[coll_rank(world)];
    free(mine->data);
    mine->data = malloc(mine->bytes + 1);
    need(mine->data, path);
    check(coll_scatterv(world, all.data, sizes, nullptr, mine->data, mine->bytes, COLL_U8, 0));

    bool more = sizes[0] > 0;

    free(all.data);
    free(sizes);
    return more;
}

/* The barrier keeps the others from opening the file before rank 0 has made it. */
static int create_together(coll_comm *world, const char *path)
{
    int fd = -1;

    if (coll_rank(world) == 0)
        need((fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0666)) >= 0, path);
    check(coll_barrier(world));
    if (coll_rank(world) > 0)
        need((fd = open(path, O_WRONLY)) >= 0, path);
    return fd;
}

/* Appends all ranks' texts in rank order. *end is the file's length, on every rank. */
static void write_together(coll_comm *world, int fd, const char *path, struct text mine,
                           uint64_t *end)
{
    uint64_t bytes = mine.bytes, before = 0, total;
    coll_request *summing;

    check(coll_exscan(world, &bytes, &before, 1, COLL_U64, COLL_SUM));
    check(coll_iallreduce(world, &bytes, &total, 1, COLL_U64, COLL_SUM, &summing));
    for (size_t done = 0; done < mine.bytes;) {
        ssize_t n = pwrite(fd, mine.data + done, mine.bytes - done, (off_t)(*end + before + done));

        need(n > 0, path);
        done += (size_t)n;
    }
    check(coll_wait(summing));
    *end += total;
}

/* Without its newline. */
static size_t line_length(struct text text, size_t at)
{
    return (size_t)((char *)memchr(text.data + at, '\n', text.bytes - at) - text.data) - at;
}

static bool has_word(const char *line, size_t length, struct text words)
{
    for (size_t at = 0; at < words.bytes; at += line_length(words, at) + 1)
        if (memmem(line, length, words.data + at, line_length(words, at)))
            return true;
    return false;
}

static void keep_matches(struct text *text, struct text words)
{
    size_t kept = 0;

    for (size_t at = 0, length; at < text->bytes; at += length) {
        length = line_length(*text, at) + 1;
        if (has_word(text->data + at, length, words)) {
            memmove(text->data + kept, text->data + at, length);
            kept += length;
        }
    }
    text->bytes = kept;
}

int main(int argc, char **argv)
{
    coll_comm *world;
    struct text mine = {nullptr, 0};
    FILE *input = nullptr;
    uint64_t written = 0;

    if (argc != 4) {
        fprintf(stderr, "usage: files WORDS TEXT OUT\n");
        return 2;
    }
    check(coll_init(&world));

    struct text words = read_for_all(world, argv[1]);

    if (coll_rank(world) == 0)
        need((input = fopen(argv[2], "r")), argv[2]);

    int output = create_together(world, argv[3]);

    while (read_share(world, input, argv[2], &mine)) {
        keep_matches(&mine, words);
        write_together(world, output, argv[3], mine, &written);
    }
    /* On a network file system, closing is what reports a failed write. */
    need(close(output) == 0, argv[3]);
    check(coll_barrier(world));
    if (input) {
        printf("%d ranks wrote %llu bytes\n", coll_size(world), (unsigned long long)written);
        fclose(input);
    }
    free(words.data);
    free(mine.data);
    check(coll_comm_free(world));
    return 0;
}
