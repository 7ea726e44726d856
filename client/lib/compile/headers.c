#include "client/lib/compile/headers.h"

#include <ctype.h>
#include <fcntl.h>
#include <limits.h>
#include <search.h>
#include <stdio.h>
#include <sys/stat.h>

#include "protocol/pack.h"

enum {
    MAX_DEPTH = 200
};

typedef struct {
    Bytes *key;
    const char *const *folders;
    void *seen; /* a tree of real paths */
    int depth;
} Walk;

bool append_file(Bytes *bytes, const char *path) {
    CLEANUP(close_descriptor) int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status;
    if (file < 0 || fstat(file, &status) < 0 || !S_ISREG(status.st_mode))
        return false;
    size_t size = (size_t)status.st_size;
    char *room = bytes_reserve(bytes, size);
    if (!room || read(file, room, size) != status.st_size)
        return false;
    bytes_commit(bytes, size);
    return true;
}

static int compare_paths(const void *a, const void *b) {
    return strcmp(a, b);
}

static bool scan(Walk *walk, Text text, const char *path);

/* A header that is not in this folder is no failure. */
static bool visit(Walk *walk, Text folder, Text name) {
    char path[PATH_MAX], real[PATH_MAX];
    bool absolute = *name.data == '/';
    if (snprintf(path, sizeof path, "%.*s/%.*s", absolute ? 0 : (int)folder.length, folder.data,
                 (int)name.length, name.data) >= PATH_MAX)
        return false;
    if (!realpath(path, real))
        return true;
    /* Each time, so that a link which comes to point at another of the headers is noticed. */
    pack_binary(walk->key, real, strlen(real));
    if (tfind(real, &walk->seen, compare_paths))
        return true;
    char *kept = strdup(real);
    if (!kept || !tsearch(kept, &walk->seen, compare_paths)) {
        free(kept);
        return false;
    }
    CLEANUP(bytes_deinit) Bytes header = {0};
    if (!append_file(&header, real))
        return false;
    pack_binary(walk->key, bytes_data(&header), bytes_length(&header));
    return scan(walk, (Text){bytes_data(&header) ?: "", bytes_length(&header)}, path);
}

static bool follow(Walk *walk, Text name, const char *includer) {
    const char *slash = strrchr(includer, '/');
    Text beside = slash ? (Text){includer, (size_t)(slash - includer)} : text_of(".");
    bool known = ++walk->depth < MAX_DEPTH && visit(walk, beside, name);
    for (const char *const *folder = walk->folders; known && *folder; folder++)
        known = visit(walk, text_of(*folder), name);
    walk->depth--;
    return known;
}

/* `at` is where the word "include" starts. */
static bool is_directive(const char *start, const char *at) {
    while (at > start && isblank((unsigned char)at[-1]))
        at--;
    return at > start && at[-1] == '#';
}

static bool scan(Walk *walk, Text text, const char *path) {
    static const char word[] = "include", question[] = "__has_include";
    const char *end = text.data + text.length;
    if (memmem(text.data, text.length, question, strlen(question)))
        return false;
    for (const char *at = text.data; (at = memmem(at, (size_t)(end - at), word, strlen(word)));) {
        bool directive = is_directive(text.data, at);
        at += strlen(word);
        if (!directive)
            continue;
        while (at < end && isblank((unsigned char)*at))
            at++;
        if (at == end || (*at != '"' && *at != '<'))
            return false;
        const char *close = memchr(at + 1, *at == '<' ? '>' : '"', (size_t)(end - at - 1));
        if (!close || !follow(walk, (Text){at + 1, (size_t)(close - at - 1)}, path))
            return false;
    }
    return true;
}

bool headers_append(Bytes *key, Text source, const char *path, const char *const *folders) {
    Walk walk = {.key = key, .folders = folders};
    bool known = scan(&walk, source, path);
    tdestroy(walk.seen, free);
    return known;
}
