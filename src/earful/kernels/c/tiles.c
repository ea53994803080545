// Divides a matrix product among the threads, in pieces that suit the CPU's caches.
#include "linear.h"

#define ROWS_TO_PREPARE 16                 // in one task
#define ROWS_TO_MULTIPLY (12 * TILE_ROWS)  // in one task
#define FEW_ROWS 32
// A task's weights stay in the second-level cache while its rows pass over them.
#define TASK_WEIGHT_BYTES (128 << 10)
#define TASKS_PER_THREAD 2  // at least, so that a slow thread can be made up for

typedef struct {
    const Linear *layer;
    RowPreparation *prepare;
    TileProduct *multiply;
    Size panels, panels_per_task, row_blocks;
} Plan;

static void prepare_rows(const void *arguments, Size index) {
    const Plan *plan = arguments;
    Size stop = least(plan->layer->rows, (index + 1) * ROWS_TO_PREPARE);
    for (Size row = index * ROWS_TO_PREPARE; row < stop; row++) plan->prepare(plan->layer, row);
}

static void multiply_block(const void *arguments, Size index) {
    const Plan *plan = arguments;
    Size first_row = index % plan->row_blocks * ROWS_TO_MULTIPLY;
    Size stop_row = least(plan->layer->rows, first_row + ROWS_TO_MULTIPLY);
    Size first = index / plan->row_blocks * plan->panels_per_task;
    Size stop = least(plan->panels, first + plan->panels_per_task);
    // With few rows the weights come from main memory, so each panel is used up before the next.
    // With many, each row tile crosses all the panels, so that the output is written in long runs.
    Size stride = plan->layer->rows <= FEW_ROWS ? 1 : plan->panels_per_task;
    for (Size start = first; start < stop; start += stride) {
        for (Size row = first_row; row < stop_row; row += TILE_ROWS) {
            for (Size panel = start; panel < least(stop, start + stride); panel++) {
                plan->multiply(plan->layer, row, least(TILE_ROWS, stop_row - row), panel);
            }
        }
    }
}

void multiply_tiles(Team *team, const Linear *layer, RowPreparation *prepare, TileProduct *multiply,
                    Size weight_bytes) {
    Size panels = steps_in(layer->outputs, PANEL);
    Size row_blocks = steps_in(layer->rows, ROWS_TO_MULTIPLY);
    if (row_blocks == 0) return;
    Size cached_panels = steps_in(TASK_WEIGHT_BYTES, PANEL * layer->depth * weight_bytes);
    Size column_blocks = steps_in(TASKS_PER_THREAD * team_size(team), row_blocks);
    Size panels_per_task = least(cached_panels, steps_in(panels, column_blocks));
    Plan plan = {layer, prepare, multiply, panels, panels_per_task, row_blocks};
    share_out(team, prepare_rows, &plan, steps_in(layer->rows, ROWS_TO_PREPARE));
    share_out(team, multiply_block, &plan, row_blocks * steps_in(panels, panels_per_task));
}
