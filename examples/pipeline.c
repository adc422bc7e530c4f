/* A two-stage pipeline through the graph API.
 * IPU 0 fetches a row of a table in streaming memory; IPU 1 multiplies the row before it by a matrix. */
#include <ipusim/session.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    ROWS = 16,
    WIDTH = 64,
    PASSES = 8
};

static float table[ROWS][WIDTH], weights[WIDTH][WIDTH];
static const int32_t rows[PASSES] = {3, 1, 4, 1, 5, 9, 2, 6};

static void check(ipu_status *status) {
    if (status) {
        fprintf(stderr, "%s\n", ipu_status_message(status));
        exit(1);
    }
}

/* The module keeps its first error, and ipu_session_create returns it. */
static void build(ipu_module *module) {
    const int64_t row_dims[] = {1, WIDTH}, weight_dims[] = {WIDTH, WIDTH};
    ipu_remote_buffer *buffer = ipu_module_add_remote_buffer(module, "table", ROWS, IPU_FLOAT32, 2, row_dims);
    ipu_graph *body = ipu_module_add_graph(module, "body");

    ipu_module_set_placement(module, 0, 0);
    ipu_value *row = ipu_remote_load(body, buffer, ipu_host_load(body, "row", IPU_INT32, 0, NULL));
    row = ipu_copy_to_ipu(body, row, 1);

    ipu_module_set_placement(module, 1, 1);
    ipu_value *matrix = ipu_constant(body, IPU_FLOAT32, 2, weight_dims, weights);
    ipu_host_store(body, "y", ipu_apply(body, "matmul", 2, (ipu_value *[]){row, matrix}, 0, NULL));

    ipu_module_set_placement(module, 0, -1);
    ipu_pipeline(ipu_module_main(module), body, PASSES, NULL, NULL);
}

/* Small whole numbers keep float32 exact. */
static int count_wrong(const float *y) {
    int wrong = 0;
    for (int i = 0; i < PASSES * WIDTH; i++) {
        float sum = 0;
        for (int k = 0; k < WIDTH; k++)
            sum += table[rows[i / WIDTH]][k] * weights[k][i % WIDTH];
        wrong += y[i] != sum;
    }
    return wrong;
}

int main(void) {
    for (int i = 0; i < ROWS * WIDTH; i++)
        table[i / WIDTH][i % WIDTH] = (float)(i % 17);
    for (int i = 0; i < WIDTH * WIDTH; i++)
        weights[i / WIDTH][i % WIDTH] = (float)(i % 7 - 3);

    ipu_module *module;
    ipu_session *session;
    check(ipu_module_create(&module));
    build(module);
    check(ipu_session_create(module, NULL, &session));
    ipu_module_destroy(module);

    check(ipu_session_write(session, "table", table, sizeof table));
    check(ipu_session_set_input(session, "row", IPU_INT32, 1, (int64_t[]){PASSES}, rows));
    check(ipu_session_run(session, NULL, NULL));

    ipu_dtype dtype;
    int rank;
    const int64_t *dims;
    const void *y;
    check(ipu_session_output(session, "y", &dtype, &rank, &dims, &y));
    int wrong = count_wrong(y);

    ipu_profile *profile;
    check(ipu_session_profile(session, &profile));
    printf("%s\n%d of %d results are wrong\n", ipu_profile_summary(profile), wrong, PASSES * WIDTH);
    ipu_profile_destroy(profile);
    ipu_session_destroy(session);
    return wrong != 0;
}
