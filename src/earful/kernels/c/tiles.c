// Divides a matrix product among the threads, in pieces that suit the CPU's caches.
#include "linear.h"

#define ROWS_TO_PREPARE 16                 // in one task
#define ROWS_TO_MULTIPLY (12 * TILE_ROWS)  // in one task, rounded up to whole tiles
#define TASK_WEIGHT_BYTES (128 << 10)      // they stay in the second-level cache for the next task
#define TASKS_PER_THREAD 2                 // at least, so that a slow thread can be made up for

typedef struct {
    const Linear *layer;
    Method method;
    Size panels, panels_per_task, block_rows, row_blocks;
    Size preparing_tasks, multiplying_tasks;  // for each group
} Plan;

// Only layers in 8 bits have several groups.
static Linear group_of(const Plan *plan, Size group) {
    Linear own = *plan->layer;
    if (group == 0) return own;
    Size columns = group * plan->panels * PANEL;
    own.x += group * own.inputs;
    own.gains += group * own.depth;
    own.shifts += group * own.depth;
    own.panels += columns * own.depth;
    own.scales += columns;
    own.factor_sums += columns;
    own.bias += columns;
    if (own.residual) own.residual += group * own.outputs;
    own.out += group * own.outputs;
    own.scratch += group * own.scratch_bytes;
    return own;
}

static void prepare_rows(const void *arguments, Size index) {
    const Plan *plan = arguments;
    Linear layer = group_of(plan, index / plan->preparing_tasks);
    Size first = index % plan->preparing_tasks * ROWS_TO_PREPARE;
    for (Size row = first; row < least(layer.rows, first + ROWS_TO_PREPARE); row++) {
        plan->method.prepare(&layer, row);
    }
}

// Only a panel's first tile would read from memory, and would wait for it. So all its tiles share
// the fetching of the panel that this thread is likely to take next.
static Ahead share_of_next(const Plan *plan, const Linear *layer, Size panel, Size row) {
    Size tiles = steps_in(layer->rows, plan->method.tile_rows);
    Size bytes_a_quad = least(CACHE_LINE_BYTES, steps_in(PANEL_QUAD_BYTES, tiles));
    Size next = (panel + plan->panels_per_task) * PANEL * layer->depth;
    Size done = row / plan->method.tile_rows * bytes_a_quad * (layer->depth / 4);
    return (Ahead){(uintptr_t)layer->panels + next + done, bytes_a_quad};
}

static void multiply_block(const void *arguments, Size index) {
    const Plan *plan = arguments;
    Linear layer = group_of(plan, index / plan->multiplying_tasks);
    index %= plan->multiplying_tasks;
    Size first_row = index % plan->row_blocks * plan->block_rows;
    Size stop_row = least(plan->layer->rows, first_row + plan->block_rows);
    Size tile_rows = plan->method.tile_rows;
    Size first = index / plan->row_blocks * plan->panels_per_task;
    Size stop = least(plan->panels, first + plan->panels_per_task);
    for (Size panel = first; panel < stop; panel++) {
        for (Size row = first_row; row < stop_row; row += tile_rows) {
            plan->method.multiply(&layer, row, least(tile_rows, stop_row - row), panel,
                                  share_of_next(plan, &layer, panel, row));
        }
    }
}

void multiply_tiles(Team *team, const Linear *layer, Method method) {
    Size panels = steps_in(layer->outputs, PANEL);
    Size block_rows = padded(ROWS_TO_MULTIPLY, method.tile_rows);
    Size row_blocks = steps_in(layer->rows, block_rows);
    if (row_blocks == 0) return;
    Size cached_panels = steps_in(TASK_WEIGHT_BYTES, PANEL * layer->depth * method.weight_bytes);
    Size column_blocks = steps_in(TASKS_PER_THREAD * team_size(team), layer->groups * row_blocks);
    Size panels_per_task = least(cached_panels, steps_in(panels, column_blocks));
    Size preparing = steps_in(layer->rows, ROWS_TO_PREPARE);
    Size multiplying = row_blocks * steps_in(panels, panels_per_task);
    Plan plan = {layer,      method,     panels,    panels_per_task,
                 block_rows, row_blocks, preparing, multiplying};
    share_out(team, prepare_rows, &plan, layer->groups * preparing);
    share_out(team, multiply_block, &plan, layer->groups * multiplying);
}
