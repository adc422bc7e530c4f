/* Mapping a model's file and its external data. */
#include "engine/onnx/model.h"

#include "base/placeholder.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static ipu_status *system_error(void) {
    return errno == ENOMEM ? ipu_no_memory() : ipu_error(IPU_IO, "%s", strerror(errno));
}

static ipu_status *map_descriptor(int descriptor, ipu_mapping *out_mapping) {
    struct stat facts;
    if (fstat(descriptor, &facts))
        return system_error();
    if (!S_ISREG(facts.st_mode))
        return ipu_error(IPU_IO, "this is %s",
                         S_ISDIR(facts.st_mode) ? "a directory, not a file" : "not a regular file");
    if (facts.st_size == 0)
        return NULL;
    void *bytes = mmap(NULL, (size_t)facts.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (bytes == MAP_FAILED)
        return system_error();
    *out_mapping = (ipu_mapping){bytes, (size_t)facts.st_size};
    return NULL;
}

ipu_status *ipu_mapping_open(const char *path, ipu_mapping *out_mapping) {
    *out_mapping = (ipu_mapping){0};
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a FIFO would block */
    if (descriptor < 0)
        return system_error();
    ipu_status *status = map_descriptor(descriptor, out_mapping);
    close(descriptor);
    return status;
}

void ipu_mapping_close(ipu_mapping *mapping) {
    if (mapping->bytes)
        munmap((void *)mapping->bytes, mapping->size_bytes);
    *mapping = (ipu_mapping){0};
}

static ipu_status *resolve(ipu_arena *arena, const char *path, const char **out_path) {
    char resolved[PATH_MAX];
    if (!path)
        return ipu_no_memory();
    if (!realpath(path, resolved))
        return system_error();
    *out_path = ipu_arena_string(arena, resolved);
    return *out_path ? NULL : ipu_no_memory();
}

static const char *folder_of(ipu_arena *arena, const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? ipu_arena_format(arena, "%.*s", (int)(slash - path + 1), path) : ".";
}

ipu_status *ipu_onnx_locate(ipu_onnx *model, const char *path, const char *folder) {
    ipu_arena *arena = &model->arena;
    if (!path)
        return ipu_annotate(resolve(arena, *folder ? folder : ".", &model->folder), "folder '%s'", folder);
    const char *real_path = path;
    IPU_TRY(resolve(arena, folder_of(arena, path), &model->folder));
    IPU_TRY(resolve(arena, path, &real_path));
    return resolve(arena, folder_of(arena, real_path), &model->store);
}

static bool is_inside(const char *path, const char *folder) {
    if (!folder)
        return false;
    size_t length = strlen(folder);
    return !strncmp(path, folder, length) && (path[length] == '/' || !strcmp(folder, "/"));
}

static bool climbs(const char *location) {
    for (const char *dots = strstr(location, ".."); dots; dots = strstr(dots + 1, ".."))
        if ((dots == location || dots[-1] == '/') && (!dots[2] || dots[2] == '/'))
            return true;
    return false;
}

/* Hugging Face's cache has models in CACHE/KIND--NAME/snapshots, as links that end in the `blobs` beside that
 * folder, or in CACHE/blobs. */
static bool is_in_same_cache(ipu_arena *arena, const char *path, const char *folder) {
    for (const char *end = strstr(folder, "/snapshots/"); end; end = strstr(end + 1, "/snapshots/")) {
        const char *repository = ipu_arena_format(arena, "%.*s", (int)(end - folder), folder);
        const char *name = repository ? strrchr(repository, '/') : NULL;
        if (name && strstr(name, "--") &&
            (is_inside(path, ipu_arena_format(arena, "%s/blobs", repository)) ||
             is_inside(path, ipu_arena_format(arena, "%.*s/blobs", (int)(name - repository), repository))))
            return true;
    }
    return false;
}

/* `path` is resolved. Other stores link a model and its data into one folder, so a link may lead there. */
static ipu_status *check_confined(ipu_onnx *model, const char *path) {
    if (is_inside(path, model->folder) || is_inside(path, model->store) ||
        (model->folder && is_in_same_cache(&model->arena, path, model->folder)))
        return NULL;
    return model->arena.failed
               ? ipu_no_memory()
               : ipu_error(IPU_INVALID, "it leads to %s, but must lie inside the model's folder", path);
}

ipu_status *ipu_onnx_check_external_file(const char *model_path, const char *file) {
    if (!file)
        return ipu_error(IPU_INVALID, "the file's path is NULL");
    ipu_onnx model = {0};
    ipu_status *status = ipu_onnx_locate(&model, model_path, ".");
    if (!status)
        status = resolve(&model.arena, file, &file);
    if (!status)
        status = check_confined(&model, file);
    ipu_arena_release(&model.arena);
    return status;
}

static ipu_status *map_location(ipu_onnx *model, const char *location, ipu_mapping *out_mapping) {
    if (location[0] == '/' || climbs(location))
        return ipu_error(IPU_INVALID, "it must lie inside the model's folder");
    if (!model->folder)
        return ipu_error(IPU_INVALID, "the model has no folder: open it by its path");
    const char *path = ipu_arena_format(&model->arena, "%s/%s", model->folder, location);
    IPU_TRY(ipu_annotate(resolve(&model->arena, path, &path), "in %s", model->folder));
    IPU_TRY(check_confined(model, path));
    return ipu_mapping_open(path, out_mapping);
}

static ipu_status *find_mapping(ipu_onnx *model, const char *location, ipu_mapping *out_mapping) {
    ipu_mapping *mapping = ipu_names_find(&model->mappings_by_location, location);
    if (!mapping) {
        mapping = IPU_NEW(&model->arena, ipu_mapping, 1);
        if (!mapping || !IPU_PUSH(&model->arena, model->mappings, mapping))
            return ipu_no_memory();
        IPU_TRY(map_location(model, location, mapping));
        if (!ipu_names_put(&model->arena, &model->mappings_by_location, location, mapping))
            return ipu_no_memory();
    }
    *out_mapping = *mapping;
    return NULL;
}

static const char *entry_of(const ipu_pb_tensor *tensor, const char *key) {
    for (size_t i = 0; i < tensor->n_external_data; i++)
        if (!strcmp(tensor->external_data[i]->key, key))
            return tensor->external_data[i]->value;
    return NULL;
}

static ipu_status *read_count(const ipu_pb_tensor *tensor, const char *key, uint64_t *count) {
    const char *text = entry_of(tensor, key);
    if (!text)
        return NULL;
    char *end;
    errno = 0;
    *count = strtoull(text, &end, 10);
    if (errno || *end || text[0] < '0' || text[0] > '9')
        return ipu_error(IPU_INVALID, "the %s '%s' is not a number of bytes", key, text);
    return NULL;
}

static ipu_status *find_range(ipu_onnx *model, const ipu_pb_tensor *tensor, const char *location,
                              size_t size_bytes, const void **out_data) {
    uint64_t offset = 0;
    uint64_t length = size_bytes;
    IPU_TRY(read_count(tensor, "offset", &offset));
    IPU_TRY(read_count(tensor, "length", &length));
    if (length != size_bytes)
        return ipu_error(IPU_INVALID, "the length is %" PRIu64 " bytes, but the tensor takes %zu", length,
                         size_bytes);
    ipu_mapping file = {0};
    IPU_TRY(find_mapping(model, location, &file));
    if (length)
        IPU_TRY(ipu_refuse_placeholder(file.bytes, file.size_bytes, "the data"));
    if (offset > file.size_bytes || length > file.size_bytes - offset)
        return ipu_error(
            IPU_INVALID,
            "the file is truncated: it has %zu bytes, and the tensor takes %zu from offset %" PRIu64,
            file.size_bytes, size_bytes, offset);
    *out_data = length ? file.bytes + offset : NULL;
    return NULL;
}

ipu_status *ipu_onnx_external_data(ipu_onnx *model, const ipu_pb_tensor *tensor, size_t size_bytes,
                                   const void **out_data) {
    const char *location = entry_of(tensor, "location");
    if (!location || !*location)
        return ipu_error(IPU_INVALID, "its external data has no location");
    return ipu_annotate(find_range(model, tensor, location, size_bytes, out_data), "external data '%s'",
                        location);
}
