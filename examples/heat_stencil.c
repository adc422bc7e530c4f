/* Heat spreading over the surface of a tube, on 4 IPUs.
 *
 * Each IPU holds a band of rows, plus a ghost row on each side that its neighbours fill over the links. Each
 * tile updates one block of the band, and gets the halo around that block by exchange. The first and last
 * rows of the grid meet, and beyond its left and right edges the temperature is 0. */
#include <inttypes.h>
#include <ipusim/machine.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    IPUS = 4,
    BAND = 126, /* rows on each IPU */
    ROWS = IPUS * BAND,
    COLUMNS = 512,
    BLOCK = 8,
    STEPS = 20 /* even: two copies of the grid take turns */
};

static float grid[ROWS][COLUMNS], result[ROWS][COLUMNS];

static float diffuse(float here, float up, float down, float left, float right) {
    return here + 0.25F * (up + down + left + right - 4 * here);
}

static const char *update_block(const ipu_sim_vertex *vertex) {
    float(*next)[BLOCK] = vertex->data[0];
    float(*now)[BLOCK + 2] = vertex->data[1];
    for (int r = 1; r <= vertex->extent[0]; r++)
        for (int c = 1; c <= vertex->extent[1]; c++)
            next[r - 1][c - 1] =
                diffuse(now[r][c], now[r - 1][c], now[r + 1][c], now[r][c - 1], now[r][c + 1]);
    return NULL;
}

static void add_time_step(ipu_sim_program *p, ipu_sim_tensor **now, ipu_sim_tensor **next) {
    for (int ipu = 0; ipu < IPUS; ipu++) { /* all eight copies happen together */
        ipu_sim_tensor *below = now[(ipu + 1) % IPUS];
        ipu_sim_copy(p, ipu_sim_slice(p, now[ipu], 0, BAND, 1), ipu_sim_slice(p, below, 0, 0, 1));
        ipu_sim_copy(p, ipu_sim_slice(p, below, 0, 1, 1), ipu_sim_slice(p, now[ipu], 0, BAND + 1, 1));
    }
    for (int ipu = 0; ipu < IPUS; ipu++) {
        ipu_sim_operand operands[] = {{.tensor = next[ipu], .written = true},
                                      {.tensor = now[ipu], .halo = (int64_t[]){1, 1}, .fill = 0}};
        int64_t cycles = BLOCK * BLOCK * 7 / 2; /* seven operations for each cell, two at a time */
        ipu_sim_compute(p, "diffuse", update_block, NULL, cycles, 2, operands);
    }
}

static void step_on_host(void) {
    static float next[ROWS][COLUMNS];
    for (int r = 0; r < ROWS; r++)
        for (int c = 0; c < COLUMNS; c++)
            next[r][c] = diffuse(grid[r][c], grid[(r + ROWS - 1) % ROWS][c], grid[(r + 1) % ROWS][c],
                                 c > 0 ? grid[r][c - 1] : 0, c + 1 < COLUMNS ? grid[r][c + 1] : 0);
    memcpy(grid, next, sizeof grid);
}

static int count_wrong_cells(void) {
    for (int step = 0; step < STEPS; step++)
        step_on_host();
    int wrong = 0;
    for (int r = 0; r < ROWS; r++)
        for (int c = 0; c < COLUMNS; c++)
            wrong += !(fabsf(result[r][c] - grid[r][c]) < 1e-4F);
    return wrong;
}

static void check(ipu_status *status) {
    if (status) {
        fprintf(stderr, "heat_stencil: %s\n", ipu_status_message(status));
        exit(EXIT_FAILURE);
    }
}

int main(void) {
    ipu_sim_program *p;
    check(ipu_sim_program_create("mk2", IPUS, &p));
    const int64_t dims[] = {BAND + 2, COLUMNS};
    const int64_t block[] = {BLOCK, BLOCK};
    ipu_sim_tensor *even[IPUS], *odd[IPUS], *bands[IPUS];
    for (int ipu = 0; ipu < IPUS; ipu++) {
        even[ipu] = ipu_sim_add_tensor(p, "even", IPU_FLOAT32, 2, dims, block, ipu, 0);
        odd[ipu] = ipu_sim_add_tensor(p, "odd", IPU_FLOAT32, 2, dims, block, ipu, 0);
        bands[ipu] = ipu_sim_slice(p, even[ipu], 0, 1, BAND);
    }
    ipu_sim_begin_repeat(p, STEPS / 2);
    add_time_step(p, even, odd);
    add_time_step(p, odd, even);
    ipu_sim_end(p);

    for (int r = 0; r < ROWS; r++)
        for (int c = 0; c < COLUMNS; c++)
            grid[r][c] = (float)((r * r + 7 * c) % 100);
    ipu_sim_machine *machine;
    check(ipu_sim_machine_create(p, 0, IPU_SIM_FAST, &machine));
    for (int ipu = 0; ipu < IPUS; ipu++)
        check(ipu_sim_write(machine, bands[ipu], grid + ipu * BAND, BAND * sizeof grid[0]));
    check(ipu_sim_run(machine, NULL, NULL));
    for (int ipu = 0; ipu < IPUS; ipu++)
        check(ipu_sim_read(machine, bands[ipu], result + ipu * BAND, BAND * sizeof result[0]));

    int wrong = count_wrong_cells();
    printf("%d steps on a %d x %d grid: %d cells differ from a plain loop\n", STEPS, ROWS, COLUMNS, wrong);
    printf("IPU 0: %" PRId64 " cycles (compute %" PRId64 ", exchange %" PRId64 ", links %" PRId64
           ", sync %" PRId64 "), %" PRId64 " bytes on tile 0\n",
           ipu_sim_cycles(machine, 0, IPU_SIM_TOTAL), ipu_sim_cycles(machine, 0, IPU_SIM_COMPUTE),
           ipu_sim_cycles(machine, 0, IPU_SIM_EXCHANGE), ipu_sim_cycles(machine, 0, IPU_SIM_LINK),
           ipu_sim_cycles(machine, 0, IPU_SIM_SYNC), ipu_sim_tile_bytes(machine, 0, 0));
    ipu_sim_machine_destroy(machine);
    ipu_sim_program_destroy(p);
    return wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}
