#include "engine/device/option_parsers.h"

#include "base/arithmetic.h"
#include "engine/device/device.h"

#include <errno.h>
#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum {
    MIN_IO_TILES = 32, /* as in PopART */
    MAX_NUMBER_CHARS = 64
};

static ipu_status *refuse(const char *accepted, const char *text) {
    return ipu_error(IPU_INVALID, "expected %s, but got '%s'", accepted, text);
}

ipu_status *ipu_parse_switch(const ipu_option *row, const char *text, void *field) {
    (void)row;
    bool is_on = strcasecmp(text, "true") == 0 || strcmp(text, "1") == 0;
    if (!is_on && strcasecmp(text, "false") != 0 && strcmp(text, "0") != 0)
        return refuse("true or false", text);
    *(bool *)field = is_on;
    return NULL;
}

/* "auto" is stored as 0, and is accepted where it is the default. */
ipu_status *ipu_parse_int64(const ipu_option *row, const char *text, void *field) {
    bool has_auto = strcmp(row->info.default_value, "auto") == 0;
    char *end;
    long long count = strtoll(text, &end, 10);
    if (!(has_auto && strcasecmp(text, "auto") == 0) && (*end || count < 1 || count > row->most))
        return ipu_error(IPU_INVALID, "expected a whole number from 1 to %" PRId64 "%s, but got '%s'",
                         row->most, has_auto ? " or auto" : "", text);
    *(int64_t *)field = count;
    return NULL;
}

/* No text is no limit, which is stored as 0. */
ipu_status *ipu_parse_limit(const ipu_option *row, const char *text, void *field) {
    if (*text)
        return ipu_parse_int64(row, text, field);
    *(int64_t *)field = 0;
    return NULL;
}

ipu_status *ipu_parse_int(const ipu_option *row, const char *text, void *field) {
    int64_t count = 0;
    IPU_TRY(ipu_parse_int64(row, text, &count));
    *(int *)field = (int)count;
    return NULL;
}

ipu_status *ipu_parse_index(const ipu_option *row, const char *text, void *field) {
    char *end;
    long long index = strtoll(text, &end, 10);
    if (!*text || *end || index < 0 || index > row->most)
        return ipu_error(IPU_INVALID, "expected a whole number from 0 to %" PRId64 ", but got '%s'",
                         row->most, text);
    *(int *)field = (int)index;
    return NULL;
}

ipu_status *ipu_parse_io_tiles(const ipu_option *row, const char *text, void *field) {
    char *end;
    long long count = strtoll(text, &end, 10);
    if (!*text || *end || count < 0 || count > row->most)
        return refuse("a number of tiles", text);
    if (count % 2 || (count > 0 && count < MIN_IO_TILES))
        return ipu_error(IPU_INVALID,
                         "%lld is an invalid number of IO tiles: it must be 0, or even and at least %d",
                         count, MIN_IO_TILES);
    *(int *)field = (int)count;
    return NULL;
}

ipu_status *ipu_parse_seed(const ipu_option *row, const char *text, void *field) {
    (void)row;
    errno = 0;
    unsigned long long seed = strtoull(text, NULL, 10);
    if (!*text || text[strspn(text, "0123456789")] || errno)
        return refuse("a whole number from 0 to 2^64 - 1", text);
    *(uint64_t *)field = seed;
    return NULL;
}

/* NaN unless all of `text` is a number. */
static ipu_status *read_real(const char *text, double *out_real) {
    /* The caller's locale may want a decimal comma. */
    locale_t plain = newlocale(LC_NUMERIC_MASK, "C", (locale_t)0);
    if (!plain)
        return ipu_no_memory();
    locale_t callers = uselocale(plain);
    char *end;
    double real = strtod(text, &end);
    uselocale(callers);
    freelocale(plain);
    *out_real = *text && !*end ? real : NAN;
    return NULL;
}

ipu_status *ipu_parse_real(const ipu_option *row, const char *text, void *field) {
    (void)row;
    double real = NAN;
    IPU_TRY(read_real(text, &real));
    if (isnan(real))
        return refuse("a number, such as 1 or -inf", text);
    *(double *)field = real;
    return NULL;
}

/* Colons separate those of the first IPUs, and the last holds for all the rest. */
ipu_status *ipu_parse_proportions(const ipu_option *row, const char *text, void *field) {
    (void)row;
    ipu_compile_options changed = *(ipu_compile_options *)field;
    memset(changed.own_proportions, 0, sizeof changed.own_proportions);
    const char *rest = text;
    for (int ipu = 0;; ipu++) {
        char item[MAX_NUMBER_CHARS] = "";
        size_t length = strcspn(rest, ":");
        memcpy(item, rest, length < sizeof item ? length : 0);
        IPU_TRY(read_real(item, &changed.memory_proportion));
        if (!(changed.memory_proportion > 0 && changed.memory_proportion <= 1))
            return refuse("a number above 0 and at most 1, such as 0.6", text);
        if (!rest[length])
            break;
        if (ipu == IPU_MAX_OWN_PROPORTIONS)
            return ipu_error(IPU_INVALID, "at most %d IPUs can have a proportion of their own", ipu);
        changed.own_proportions[ipu] = changed.memory_proportion;
        rest += length + 1;
    }
    *(ipu_compile_options *)field = changed;
    return NULL;
}

ipu_status *ipu_parse_partials(const ipu_option *row, const char *text, void *field) {
    (void)row;
    bool is_half = strcasecmp(text, "half") == 0;
    if (!is_half && strcasecmp(text, "float") != 0)
        return refuse("half or float", text);
    *(bool *)field = is_half;
    return NULL;
}

ipu_status *ipu_parse_reference(const ipu_option *row, const char *text, void *field) {
    (void)row;
    if (*text && strcasecmp(text, "float32") != 0)
        return refuse("float32", text);
    *(bool *)field = *text != 0;
    return NULL;
}

ipu_status *ipu_parse_tolerance(const ipu_option *row, const char *text, void *field) {
    (void)row;
    double real = NAN;
    IPU_TRY(read_real(text, &real));
    if (!(real > 0))
        return refuse("a number above 0, such as 0.01", text);
    *(double *)field = real;
    return NULL;
}

ipu_status *ipu_parse_sync(const ipu_option *row, const char *text, void *field) {
    static const char *const names[] = {
        [IPU_SYNC_FULL] = "full", [IPU_SYNC_EACH] = "each", [IPU_SYNC_LADDER] = "ladder"};
    const char *nearest = NULL;
    for (size_t i = 0; i < IPU_COUNT(names); i++) {
        if (strcasecmp(text, names[i]) == 0) {
            *(ipu_sync_pattern *)field = (ipu_sync_pattern)i;
            return NULL;
        }
        nearest = ipu_nearer_word(text, strlen(text), nearest, names[i]);
    }
    return ipu_error(IPU_INVALID, "expected one of %s, but got '%s'%s", row->info.argument, text,
                     ipu_suggestion_label(nearest).chars);
}

ipu_status *ipu_parse_device(const ipu_option *row, const char *text, void *field) {
    const char *nearest = NULL;
    for (size_t i = 0; ipu_device_at(i); i++) {
        if (strcasecmp(text, ipu_device_at(i)->name) == 0) {
            *(const ipu_device **)field = ipu_device_at(i);
            return NULL;
        }
        nearest = ipu_nearer_word(text, strlen(text), nearest, ipu_device_at(i)->name);
    }
    return ipu_error(IPU_INVALID, "expected one of %s, but got '%s'%s", row->info.argument, text,
                     ipu_suggestion_label(nearest).chars);
}

ipu_status *ipu_parse_target(const ipu_option *row, const char *text, void *field) {
    (void)row;
    ipu_target target;
    IPU_TRY(ipu_target_find(text, &target));
    *(ipu_target *)field = target;
    return NULL;
}

ipu_status *ipu_parse_folder(const ipu_option *row, const char *text, void *field) {
    (void)row;
    *(const char **)field = *text ? text : NULL;
    return NULL;
}
