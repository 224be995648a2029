/* The ops that work on each row alone. */
#include "executable.h"

/* PIECE_WORK is for each value of a piece, which costs far more than a multiply-add. */
enum { FEWEST_THREADS = 64, MOST_THREADS = 256, FEWEST_NORM_LANES = 4, PIECE_WORK = 256 };
/* The constants of prepare.comp, and then those of piece.glsl. */
enum { NORM_WIDTH, NORM_LANES, OPERAND_GROUP, PIECE_THREADS = 4, PIECE_FOURS, PIECE_BLOCK, PIECE_ALIGNED };

static launch piece_launch(kernel code, uint32_t width, uint32_t block, uint32_t rows)
{
    uint32_t threads = least(most(power_of_two_from(steps_in(width, 4)), FEWEST_THREADS), MOST_THREADS);
    uint32_t piece = most(4 * threads, block);
    code.constants[PIECE_THREADS] = threads;
    code.constants[PIECE_FOURS] = piece / (4 * threads);
    code.constants[PIECE_BLOCK] = block;
    code.constants[PIECE_ALIGNED] = width % 4 == 0;
    return (launch){code, steps_in(width, piece), rows, (uint64_t)piece * PIECE_WORK};
}

void record_embed(const op_context *c, const sprig_embed_op *op)
{
    const sprig_weight *table = op->table;
    launch grid = piece_launch(weight_kernel(&shader_embed, table->encoding), table->columns, op->rotation.block,
                               value_rows(c, op->out));
    for (uint32_t i = 0; i < table->tiles.slice_count; i++) {
        weight_slice slice = weight_slice_at(table, i);
        struct embed_arguments arguments = {.tokens = value_address(c, op->tokens),
                                            .tiles = slice.tiles,
                                            .signs = constant_address(c, 0),
                                            .result = value_address(c, op->out),
                                            .columns = table->columns,
                                            .tile_bytes = table->tiles.item_bytes,
                                            .table_rows = table->rows,
                                            .first_row = slice.first_row,
                                            .rows = slice.rows};
        RECORD(c->recorder, grid, arguments);
    }
}

void record_prepare(const op_context *c, const sprig_prepare_op *op)
{
    const sprig_value *operand = value_of(c->executable, op->operand);
    struct prepare_arguments arguments = {
        .source = value_address(c, op->in),
        .residual = value_address(c, op->residual),
        .gate = value_address(c, op->gate),
        .gains = constant_address(c, 0),
        .signs = constant_address(c, 1),
        .sum = value_address(c, op->sum),
        .plain = value_address(c, op->plain),
        .operand = value_address(c, op->operand),
        .width = value_width(c, op->in),
        .gate_is_silu = op->gate_kind == SPRIG_GATE_SILU,
        .operand_bytes = value_row_bytes(operand),
        .epsilon = op->epsilon,
    };
    launch grid =
        piece_launch((kernel){.code = &shader_prepare}, arguments.width, op->rotation.block, value_rows(c, op->in));
    uint32_t *constants = grid.kernel.constants;
    constants[NORM_WIDTH] = op->norm_width;
    constants[NORM_LANES] =
        least(most(power_of_two_from(op->norm_width / 4), FEWEST_NORM_LANES), constants[PIECE_THREADS]);
    constants[OPERAND_GROUP] = operand->kind == SPRIG_VALUE_QUANTISED ? operand->group : 0;
    if (op->norm_width % 4) constants[PIECE_ALIGNED] = false;
    RECORD(c->recorder, grid, arguments);
}

static void record_copy(const op_context *c, sprig_value_id to, uint32_t column, sprig_value_id from, uint64_t rows)
{
    struct copy_arguments arguments = {.source = value_address(c, from),
                                       .source_rows = rows,
                                       .result = value_address(c, to) + column * sizeof(float),
                                       .width = value_width(c, from),
                                       .result_width = value_width(c, to)};
    launch grid = {{.code = &shader_copy}, steps_in(arguments.width, COPY_COLUMNS), value_rows(c, to), 0};
    RECORD(c->recorder, grid, arguments);
}

void record_join(const op_context *c, const sprig_join_op *op)
{
    record_copy(c, op->out, 0, op->first, 0);
    record_copy(c, op->out, value_width(c, op->first), op->second, 0);
}

void record_gather(const op_context *c, const sprig_gather_op *op)
{
    record_copy(c, op->out, 0, op->in, table_address(c, c->tables.output_rows));
}

static uint32_t candidate_row_bytes(const sprig_pick_op *op)
{
    return steps_in(op->columns, PICK_COLUMNS) * SPRIG_MAX_PICKS * 2 * sizeof(uint32_t);
}

/* Rounds read one half and write the other. */
uint64_t pick_scratch_bytes(const sprig_pick_op *op, uint32_t rows)
{
    return 2 * (uint64_t)rows * candidate_row_bytes(op);
}

void record_pick(const op_context *c, const sprig_pick_op *op)
{
    struct pick_arguments arguments = {.logits = value_address(c, op->in),
                                       .id_map = op->id_map ? address_of(op->id_map->memory) : 0,
                                       .ids = value_address(c, op->ids),
                                       .best = value_address(c, op->logits),
                                       .width = value_width(c, op->in),
                                       .count = op->columns,
                                       .run = power_of_two_from(value_width(c, op->ids)),
                                       .picks = value_width(c, op->ids),
                                       .candidate_bytes = candidate_row_bytes(op)};
    launch grid = {{.code = &shader_pick}, 0, value_rows(c, op->in), (uint64_t)PICK_COLUMNS * PIECE_WORK};
    for (uint32_t half = 0;; half ^= 1) {
        grid.x = steps_in(arguments.count, PICK_COLUMNS);
        arguments.survivors =
            grid.x > 1 ? address_of(c->executable->scratch) + half * grid.y * arguments.candidate_bytes : 0;
        RECORD(c->recorder, grid, arguments);
        if (!arguments.survivors) return;
        record_barrier(c->recorder);
        arguments.candidates = arguments.survivors;
        arguments.count = grid.x * arguments.run;
    }
}
