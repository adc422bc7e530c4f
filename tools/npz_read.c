/* One array of a .npz file, which is a zip archive of .npy files. The offsets are those of PKWARE's
 * APPNOTE.TXT. Debian's libzip would do this too, but would bring a TLS library into every wheel. */
#include "tools/npy.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#define ZLIB_CONST
#include <zlib.h>

enum {
    END_BYTES = 22,
    END64_BYTES = 56,
    LOCATOR_BYTES = 20,
    ENTRY_BYTES = 46,
    LOCAL_BYTES = 30,
    MAX_COMMENT_BYTES = 65535,
    ZIP64_FIELD = 1,
    STORED = 0,
    MAX_DEFLATE_RATIO = 1032,
    NAME_CHARS = 256
};

typedef struct member {
    char name[NAME_CHARS]; /* without ".npy" */
    bool is_array, is_encrypted;
    uint64_t method, checksum, size_bytes, packed_bytes, offset_bytes;
} member;

static bool refuse_damaged(npy_fault *fault) {
    return NPY_REFUSE(fault, "is a damaged or truncated .npz archive");
}

/* The record of this size and signature at `offset`, or NULL. */
static const uint8_t *record_at(byte_span file, uint64_t offset, uint64_t size_bytes, const char *signature) {
    bool is_inside = offset <= file.size_bytes && size_bytes <= file.size_bytes - offset;
    return is_inside && memcmp(file.bytes + offset, signature, strlen(signature)) == 0 ? file.bytes + offset
                                                                                       : NULL;
}

static bool find_directory(byte_span file, uint64_t *out_offset, uint64_t *out_count) {
    for (size_t back = END_BYTES; back <= file.size_bytes && back <= END_BYTES + MAX_COMMENT_BYTES; back++) {
        const uint8_t *end = record_at(file, file.size_bytes - back, END_BYTES, "PK\5\6");
        if (!end)
            continue;
        const uint8_t *locator =
            record_at(file, file.size_bytes - back - LOCATOR_BYTES, LOCATOR_BYTES, "PK\6\7");
        const uint8_t *end64 =
            locator ? record_at(file, little_endian(locator + 8, 8), END64_BYTES, "PK\6\6") : NULL;
        *out_count = end64 ? little_endian(end64 + 32, 8) : little_endian(end + 10, 2);
        *out_offset = end64 ? little_endian(end64 + 48, 8) : little_endian(end + 16, 4);
        return true;
    }
    return false;
}

/* Those of these numbers that are all ones have their real values in an extra field. */
static void widen(member *m, const uint8_t *extra, size_t extra_bytes) {
    uint64_t *numbers[] = {&m->size_bytes, &m->packed_bytes, &m->offset_bytes};
    for (size_t at = 0; at + 4 <= extra_bytes; at += 4 + little_endian(extra + at + 2, 2)) {
        size_t next = at + 4;
        for (size_t i = 0; little_endian(extra + at, 2) == ZIP64_FIELD && i < 3; i++) {
            if (*numbers[i] == UINT32_MAX && next + 8 <= extra_bytes) {
                *numbers[i] = little_endian(extra + next, 8);
                next += 8;
            }
        }
    }
}

/* Reads the directory's entry at *offset, and moves past it. */
static bool take_member(byte_span file, uint64_t *offset, member *out) {
    const uint8_t *entry = record_at(file, *offset, ENTRY_BYTES, "PK\1\2");
    if (!entry)
        return false;
    size_t name_bytes = little_endian(entry + 28, 2);
    size_t extra_bytes = little_endian(entry + 30, 2);
    if (!record_at(file, *offset, ENTRY_BYTES + name_bytes + extra_bytes, ""))
        return false;
    const uint8_t *name = entry + ENTRY_BYTES;
    *out = (member){.is_array = name_bytes >= 4 && memcmp(name + name_bytes - 4, ".npy", 4) == 0,
                    .is_encrypted = entry[8] & 1,
                    .method = little_endian(entry + 10, 2),
                    .checksum = little_endian(entry + 16, 4),
                    .packed_bytes = little_endian(entry + 20, 4),
                    .size_bytes = little_endian(entry + 24, 4),
                    .offset_bytes = little_endian(entry + 42, 4)};
    if (out->is_array)
        snprintf(out->name, sizeof out->name, "%.*s", (int)name_bytes - 4, (const char *)name);
    widen(out, name + name_bytes, extra_bytes);
    *offset += ENTRY_BYTES + name_bytes + extra_bytes + little_endian(entry + 32, 2);
    return true;
}

static bool choose_member(byte_span file, npz_choice choice, member *out_member, npy_fault *fault) {
    uint64_t offset;
    uint64_t count;
    if (!find_directory(file, &offset, &count))
        return refuse_damaged(fault);
    char names[NAME_CHARS] = "";
    char nearest[NAME_CHARS] = "";
    size_t arrays = 0;
    for (member m; count > 0; count--) {
        if (!take_member(file, &offset, &m))
            return refuse_damaged(fault);
        if (!m.is_array)
            continue;
        *out_member = m;
        if (strcmp(m.name, choice.name) == 0)
            return true;
        if (ipu_nearer_word(choice.name, strlen(choice.name), *nearest ? nearest : NULL, m.name) == m.name)
            memcpy(nearest, m.name, sizeof nearest);
        size_t length = strlen(names);
        if (snprintf(names + length, sizeof names - length, "%s'%s'", arrays++ ? ", " : "", m.name) >=
            (int)(sizeof names - length))
            memcpy(names + sizeof names - sizeof "...", "...", sizeof "...");
    }
    if (arrays == 0)
        return NPY_REFUSE(fault, "is a zip archive with no .npy file in it");
    if (arrays == 1 && choice.takes_only_array)
        return true;
    return NPY_REFUSE(fault, "has no array '%.200s' (it has %s): choose one, as in FILE.npz:%s", choice.name,
                      names, *nearest ? nearest : "NAME");
}

static unsigned piece(size_t left_bytes) {
    return left_bytes < UINT_MAX ? (unsigned)left_bytes : UINT_MAX;
}

/* The first `size_bytes` of what `packed` holds. */
static bool unpack(byte_span packed, uint8_t *out_bytes, size_t size_bytes) {
    z_stream stream = {.next_in = packed.bytes};
    stream.next_out = out_bytes;
    int result = inflateInit2(&stream, -MAX_WBITS);
    while (result == Z_OK && stream.total_out < size_bytes) {
        stream.avail_in = piece(packed.size_bytes - stream.total_in);
        stream.avail_out = piece(size_bytes - stream.total_out);
        result = inflate(&stream, Z_NO_FLUSH);
    }
    bool is_whole = stream.total_out == size_bytes;
    inflateEnd(&stream);
    return is_whole;
}

static bool find_packed(byte_span file, const member *m, byte_span *out_packed, npy_fault *fault) {
    if (m->is_encrypted || (m->method != STORED && m->method != Z_DEFLATED))
        return NPY_REFUSE(fault, "is encrypted, or compressed in a way that NumPy's savez does not use");
    const uint8_t *local = record_at(file, m->offset_bytes, LOCAL_BYTES, "PK\3\4");
    if (!local)
        return refuse_damaged(fault);
    uint64_t start =
        m->offset_bytes + LOCAL_BYTES + little_endian(local + 26, 2) + little_endian(local + 28, 2);
    *out_packed = (byte_span){record_at(file, start, m->packed_bytes, ""), m->packed_bytes};
    bool is_possible = m->method == STORED ? m->size_bytes == m->packed_bytes
                                           : m->size_bytes / MAX_DEFLATE_RATIO <= m->packed_bytes;
    return (out_packed->bytes && is_possible) || refuse_damaged(fault);
}

static bool decode_member(const member *m, byte_span npy, npy_header *out_header, void **out_data,
                          npy_fault *fault) {
    if (out_data && crc32_z(0, npy.bytes, npy.size_bytes) != m->checksum)
        return refuse_damaged(fault);
    return npy_decode(npy, m->size_bytes, out_header, out_data, fault);
}

bool npz_decode(byte_span file, npz_choice choice, npy_header *out_header, void **out_data,
                npy_fault *fault) {
    member m;
    byte_span packed;
    if (!choose_member(file, choice, &m, fault) || !find_packed(file, &m, &packed, fault))
        return false;
    if (m.method == STORED)
        return decode_member(&m, packed, out_header, out_data, fault);
    size_t size_bytes = out_data || m.size_bytes < NPY_MAX_HEADER_BYTES ? m.size_bytes : NPY_MAX_HEADER_BYTES;
    uint8_t *bytes = malloc(size_bytes + 1);
    if (!bytes)
        return npy_refuse_unreadable(fault);
    bool is_read = unpack(packed, bytes, size_bytes)
                       ? decode_member(&m, (byte_span){bytes, size_bytes}, out_header, out_data, fault)
                       : refuse_damaged(fault);
    free(bytes);
    return is_read;
}
