#include "client/lib/compile/nvrtc.h"

#include <dlfcn.h>
#include <stdio.h>

void library_folder(const void *address, char folder[PATH_MAX]) {
    Dl_info library;
    if (dladdr(address, &library) && realpath(library.dli_fname, folder))
        *strrchr(folder, '/') = '\0';
    else
        *folder = '\0';
}

/* `root` NULL leaves the search to the loader. */
static void *open_under(const char *root, const char *folder) {
    static const char *const names[] = {"libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so"};
    void *library = NULL;
    for (size_t i = 0; !library && i < LENGTH(names); i++) {
        char path[PATH_MAX];
        if (!root || snprintf(path, sizeof path, "%s/%s/%s", root, folder, names[i]) < PATH_MAX)
            library = dlopen(root ? path : names[i], RTLD_LAZY);
    }
    return library;
}

static void *open_in_toolkit(const char *root) {
    return root && *root ? open_under(root, "lib64") ?: open_under(root, "lib") : NULL;
}

/* Where Gantry's own build puts a toolkit, on a machine that has none. */
static void *open_fetched(void) {
    const char *home = secure_getenv("HOME");
    return home && *home ? open_under(home, ".cache/gantry/cuda/lib") : NULL;
}

static void *open_library(Error *error) {
    const char *chosen = secure_getenv("GANTRY_NVRTC");
    void *library;
    if (chosen && *chosen) {
        if (!(library = dlopen(chosen, RTLD_LAZY)))
            error_set(error, GANTRY_E_UNSUPPORTED, "cannot load NVRTC from $GANTRY_NVRTC: %s",
                      dlerror());
        return library;
    }
    if (!(library = open_in_toolkit(secure_getenv("CUDA_HOME"))) &&
        !(library = open_under(NULL, NULL)) && !(library = open_in_toolkit("/usr/local/cuda")) &&
        !(library = open_fetched()))
        error_set(error, GANTRY_E_UNSUPPORTED,
                  "compiling CUDA source needs NVRTC, and libnvrtc.so was not found; install it, "
                  "set GANTRY_NVRTC to its path, or load PTX made by `nvcc -ptx`");
    return library;
}

/* NVRTC asks the loader for this by name alone, which fails outside the loader's own folders. */
static void open_builtins(const Nvrtc *nvrtc) {
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/libnvrtc-builtins.so.%d.%d", nvrtc->folder, nvrtc->major,
                 nvrtc->minor) < PATH_MAX)
        dlopen(path, RTLD_LAZY);
}

bool nvrtc_load(Nvrtc *nvrtc, Error *error) {
    void *library = open_library(error);
    if (!library)
        return false;
#define NVRTC_ROW(name, ...) {"nvrtc" #name, &nvrtc->name},
    const struct {
        const char *name;
        void *member;
    } functions[] = {NVRTC_FUNCTIONS(NVRTC_ROW)};
    for (size_t i = 0; i < LENGTH(functions); i++) {
        void *function = dlsym(library, functions[i].name);
        if (!function)
            return refuse(error, UNSUPPORTED, "cannot use NVRTC: %s", dlerror());
        memcpy(functions[i].member, &function, sizeof function);
    }
    nvrtc->Version(&nvrtc->major, &nvrtc->minor);
    library_folder((const void *)nvrtc->Version, nvrtc->folder);
    open_builtins(nvrtc);
    return true;
}
