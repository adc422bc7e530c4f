/* Decodes what --input takes: .npy, .npz, or an ONNX tensor. The command maps its files, but only here, on
 * the heap, would a read past the end be seen. */
#include "tools/npy.h"

#include "tests/fuzz/fuzz.h"

#include <ipusim/onnx.h>
#include <string.h>

static bool decode_tensor(byte_span file, npy_header *header, void **out_array, npy_fault *fault) {
    static const char empty_model[] = "\x08\x01\x3a"; /* and the final zero */
    ipu_onnx *model;
    require(succeeds(ipu_onnx_parse(empty_model, sizeof empty_model, ".", &model)), "cannot start");
    const int64_t *dims;
    const void *data;
    bool is_sound = true;
    if (succeeds(ipu_onnx_parse_tensor(model, file.bytes, file.size_bytes, &header->dtype,
                                       &header->shape.rank, &dims, &data))) {
        memcpy(header->shape.dims, dims, (size_t)header->shape.rank * sizeof *dims);
        is_sound = !out_array || npy_copy_data(header, data, out_array, fault);
    }
    ipu_onnx_destroy(model);
    return is_sound;
}

static void decode(byte_span file, void **out_array) {
    npy_header header = {0};
    npy_fault fault = {""};
    npz_choice choice = {.name = "x", .takes_only_array = file.size_bytes % 2};
    bool is_read = file.bytes[0] == 'P'    ? npz_decode(file, choice, &header, out_array, &fault)
                   : file.bytes[0] == 0x93 ? npy_decode(file, file.size_bytes, &header, out_array, &fault)
                                           : decode_tensor(file, &header, out_array, &fault);
    require(is_read || *fault.chars, "a refusal has no reason");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes) {
    void *array = NULL;
    if (size_bytes) {
        decode((byte_span){data, size_bytes}, NULL);
        decode((byte_span){data, size_bytes}, &array);
    }
    free(array);
    return 0;
}
