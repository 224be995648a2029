/* A backend against the CPU's, on a random model of full size. */
#ifndef SPRIG_TEST_OP_BY_OP_H
#define SPRIG_TEST_OP_BY_OP_H

/* The CPU redoes each op from the backend's inputs to it, and the logits that come of those checked ops must be, bit
 * for bit, what the engine gives on that backend. `size` is such as "4B". Fails the running test otherwise. */
void check_op_by_op(const char *backend, const char *size);

#endif
