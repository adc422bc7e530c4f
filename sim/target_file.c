/* Finding a target by name, or reading it from a JSON file. */
#include "base/arithmetic.h"
#include "base/placeholder.h"
#include "base/text.h"
#include "sim/target.h"

#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    FORMAT_VERSION = 1,
    MAX_FILE_BYTES = 1 << 20
};

/* The limits keep cost arithmetic clear of overflow and of division by zero. */
#define FIELD(name, low, high)                                                                               \
    { #name, offsetof(ipu_target, name), (int64_t)(low), (int64_t)(high) }

static const struct field {
    const char *key;
    size_t offset_bytes;
    int64_t low, high;
} fields[] = {
    FIELD(tiles, 1, IPU_MAX_TILES),
    FIELD(tile_bytes, 1024, 0x1p35),
    FIELD(clock_hz, 1e6, 1e11),
    FIELD(workers, 1, 1024),
    FIELD(vector_bytes, 4, 1024),
    FIELD(float_macs_per_cycle, 1, 65536),
    FIELD(mixed_macs_per_cycle, 1, 65536),
    FIELD(half_macs_per_cycle, 1, 65536),
    FIELD(float8_macs_per_cycle, 0, 65536),
    FIELD(vertex_call_cycles, 0, 1e6),
    FIELD(weight_load_cycles, 0, 1e6),
    FIELD(worker_restart_cycles, 0, 1e6),
    FIELD(reduce_call_cycles, 0, 1e6),
    FIELD(reduce_bytes_per_cycle, 1, 1024),
    FIELD(tap_cycles, 0, 1e4),
    FIELD(lookup_cycles, 0, 1e4),
    FIELD(rearrange_call_cycles, 0, 1e6),
    FIELD(rearrange_bytes_per_cycle, 1, 65536),
    FIELD(temporary_bytes_per_cycle, 1, 1e15),
    FIELD(exchange_bytes_per_cycle, 1, 65536),
    FIELD(exchange_latency_cycles, 0, 1e6),
    FIELD(sync_cycles, 0, 1e6),
    FIELD(global_sync_cycles, 0, 1e9),
    FIELD(partner_link_bytes_per_second, 1e6, 1e15),
    FIELD(link_bytes_per_second, 1e6, 1e15),
    FIELD(link_latency_ns, 0, 1e9),
    FIELD(link_hop_ns, 0, 1e9),
    FIELD(link_messages_per_second, 1e6, 1e15),
    FIELD(ipus_per_machine, 1, 1024),
    FIELD(host_bytes_per_second, 1e6, 1e15),
    FIELD(machine_host_bytes_per_second, 1e6, 1e15),
    FIELD(host_latency_ns, 0, 1e9),
    FIELD(machine_remote_bytes, 0, 1e15),
    FIELD(machine_remote_bytes_per_second, 1e6, 1e15),
    FIELD(remote_latency_ns, 0, 1e9),
    FIELD(link_domain_ipus, 0, 1024),
    FIELD(gateway_bytes_per_second, 1e6, 1e15),
    FIELD(gateway_latency_ns, 0, 1e9),
    FIELD(unusable_bytes, 0, 1e9),
    FIELD(reserved_bytes, 0, 1e9),
    FIELD(step_code_bytes, 0, 65536),
    FIELD(kernel_code_bytes, 0, 1e6),
    FIELD(vertex_state_bytes, 0, 65536),
    FIELD(message_code_bytes, 0, 1024),
};

static const char *const heading_keys[] = {"format_version", "base", "name"};

static ipu_label built_in_names(void) {
    ipu_label label = {{0}};
    for (size_t i = 0; ipu_target_name(i); i++) {
        size_t length = strlen(label.chars);
        (void)snprintf(label.chars + length, sizeof label.chars - length, "%s%s", i ? ", " : "",
                       ipu_target_name(i));
    }
    return label;
}

static ipu_label suggest_built_in(const char *name) {
    const char *nearest = NULL;
    for (size_t i = 0; name && ipu_target_name(i); i++)
        nearest = ipu_nearer_word(name, strlen(name), nearest, ipu_target_name(i));
    return ipu_suggestion_label(nearest);
}

/* Reals are accepted so that a clock can be written 1.85e9. */
static bool is_whole_number_in(const json_t *value, int64_t low, int64_t high) {
    double number = json_number_value(value);
    return json_is_number(value) && number == floor(number) && number >= (double)low &&
           number <= (double)high;
}

static ipu_status *check_version(const json_t *version) {
    if (version && !is_whole_number_in(version, 1, INT32_MAX))
        return ipu_error(IPU_INVALID, "\"format_version\" must be a whole number, from 1");
    if (version && json_number_value(version) > FORMAT_VERSION)
        return ipu_error(IPU_UNSUPPORTED, "\"format_version\" is %.0f, but ipusim %s reads only version %d",
                         json_number_value(version), ipu_version(), FORMAT_VERSION);
    return NULL;
}

static ipu_status *read_base(const json_t *base, ipu_target *target) {
    const char *name = base ? json_string_value(base) : "mk2";
    const ipu_target *found = name ? ipu_target_built_in(name) : NULL;
    if (!found)
        return ipu_error(IPU_INVALID, "\"base\" must be one of %s%s", built_in_names().chars,
                         suggest_built_in(name).chars);
    *target = *found;
    return NULL;
}

static ipu_status *read_name(const json_t *name, ipu_target *target) {
    const char *chars = name ? json_string_value(name) : "custom";
    if (!chars || !chars[0] || strlen(chars) >= sizeof target->name)
        return ipu_error(IPU_INVALID, "\"name\" must be a string of 1 to %zu bytes", sizeof target->name - 1);
    memcpy(target->name, chars, strlen(chars) + 1);
    return NULL;
}

static ipu_status *read_field(const char *key, const json_t *value, ipu_target *target) {
    const char *nearest = NULL;
    for (size_t i = 0; i < IPU_COUNT(heading_keys); i++) {
        if (strcmp(key, heading_keys[i]) == 0)
            return NULL;
        nearest = ipu_nearer_word(key, strlen(key), nearest, heading_keys[i]);
    }
    for (const struct field *field = fields; field < fields + IPU_COUNT(fields); field++) {
        nearest = ipu_nearer_word(key, strlen(key), nearest, field->key);
        if (strcmp(key, field->key) != 0)
            continue;
        if (!is_whole_number_in(value, field->low, field->high))
            return ipu_error(IPU_INVALID, "\"%s\" must be a whole number from %" PRId64 " to %" PRId64, key,
                             field->low, field->high);
        int64_t number = (int64_t)json_number_value(value);
        memcpy((char *)target + field->offset_bytes, &number, sizeof number);
        return NULL;
    }
    return ipu_error(IPU_INVALID, "unknown key \"%s\"%s; docs/targets.md lists the keys", key,
                     ipu_suggestion_label(nearest).chars);
}

static ipu_status *read_object(json_t *root, ipu_target *target) {
    if (!json_is_object(root))
        return ipu_error(IPU_INVALID, "expected a JSON object");
    IPU_TRY(check_version(json_object_get(root, "format_version")));
    IPU_TRY(read_base(json_object_get(root, "base"), target));
    IPU_TRY(read_name(json_object_get(root, "name"), target));
    for (void *item = json_object_iter(root); item; item = json_object_iter_next(root, item))
        IPU_TRY(read_field(json_object_iter_key(item), json_object_iter_value(item), target));
    if (target->reserved_bytes >= target->tile_bytes)
        return ipu_error(IPU_INVALID,
                         "\"tile_bytes\" (%" PRId64 ") must be more than \"reserved_bytes\" (%" PRId64 ")",
                         target->tile_bytes, target->reserved_bytes);
    return NULL;
}

static ipu_status *read_text(const char *text, size_t length, ipu_target *target) {
    static const char utf8_mark[] = "\xEF\xBB\xBF";
    size_t skip = strncmp(text, utf8_mark, strlen(utf8_mark)) == 0 ? strlen(utf8_mark) : 0;
    IPU_TRY(ipu_refuse_placeholder(text + skip, length - skip, "a target"));
    json_error_t error;
    json_t *root = json_loadb(text + skip, length - skip, JSON_REJECT_DUPLICATES, &error);
    if (!root)
        return ipu_error(IPU_INVALID, "line %d: %s", error.line, error.text);
    ipu_status *status = read_object(root, target);
    json_decref(root);
    return status;
}

/* JSON's own escapes are UTF-16 code units, so nothing need be decoded. */
static ipu_status *read_utf16(const uint8_t *bytes, size_t size_bytes, bool is_big_endian,
                              ipu_target *target) {
    ipu_text text = {0};
    for (size_t at = 0; at + 1 < size_bytes; at += 2) {
        unsigned unit = (unsigned)bytes[at + !is_big_endian] << 8 | bytes[at + is_big_endian];
        if (at > 0 || unit != 0xFEFF)
            ipu_text_append(&text, unit > 0 && unit < 0x80 ? "%c" : "\\u%04x", unit);
    }
    ipu_status *status =
        text.failed ? ipu_no_memory() : read_text(text.chars ? text.chars : "", text.length, target);
    ipu_text_release(&text);
    return status;
}

/* UTF-16 starts with its mark, or else with an ASCII character beside a zero. */
static ipu_status *read_bytes(const uint8_t *bytes, size_t size_bytes, ipu_target *target) {
    if (size_bytes > MAX_FILE_BYTES)
        return ipu_error(IPU_INVALID, "it has over %d bytes, so it is some other kind of file",
                         MAX_FILE_BYTES);
    bool is_big_endian = bytes[0] == 0xFE || bytes[0] == 0;
    if (size_bytes >= 2 && (is_big_endian || bytes[0] == 0xFF || bytes[1] == 0))
        return read_utf16(bytes, size_bytes, is_big_endian, target);
    return read_text((const char *)bytes, size_bytes, target);
}

static ipu_status *read_file(FILE *file, ipu_target *target) {
    uint8_t *bytes = calloc(MAX_FILE_BYTES + 2, 1);
    if (!bytes)
        return ipu_no_memory();
    size_t size_bytes = fread(bytes, 1, MAX_FILE_BYTES + 1, file);
    ipu_status *status =
        ferror(file) ? ipu_error(IPU_IO, "it cannot be read") : read_bytes(bytes, size_bytes, target);
    free(bytes);
    return status;
}

ipu_status *ipu_target_find(const char *name_or_path, ipu_target *out_target) {
    const ipu_target *built_in = ipu_target_built_in(name_or_path);
    if (built_in) {
        *out_target = *built_in;
        return NULL;
    }
    FILE *file = fopen(name_or_path, "rb");
    if (!file && errno == ENOENT && !strpbrk(name_or_path, "./"))
        return ipu_error(IPU_INVALID, "unknown target '%s': expected one of %s, or a JSON file%s",
                         name_or_path, built_in_names().chars, suggest_built_in(name_or_path).chars);
    if (!file) {
        const char *reason = strerror(errno);
        return ipu_error(IPU_IO, "cannot open target file '%s': %s", name_or_path, reason);
    }
    ipu_target target = {0};
    ipu_status *status = read_file(file, &target);
    (void)fclose(file);
    if (!status)
        *out_target = target;
    return ipu_annotate(status, "target file '%s'", name_or_path);
}
