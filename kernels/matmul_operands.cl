// Included before every kernel of a matrix product. Both operands are seen as [batch][side][K], where the side is M for
// `a` and N for `b`. Their constants start with A_ and B_.
//
// A_ALONG_K      whether neighbours in memory are neighbours along K
// A_K_STEP       the stride along K; likewise A_BATCH_STEP and A_SIDE_STEP
// A_K_NESTING    how many further strides K runs over, as the rows of a convolution's windows do
// A_K_RUN1, ..   after each run of this many indices, the position
// A_K_JUMP1, ..  moves by this much more

// How far index `i` of an axis, such as A_K, lies from index 0.
#define ALONG(AXIS, i) ((i) * AXIS##_STEP + JUMPS(AXIS##_NESTING)(AXIS, i))

// The detour lets the count be expanded before it is pasted.
#define JUMPS(count) JUMPS_OF(count)
#define JUMPS_OF(count) JUMPS##count
#define JUMPS0(AXIS, i) 0
#define JUMPS1(AXIS, i) BY_##AXIS##_RUN1(i) * AXIS##_JUMP1
#define JUMPS2(AXIS, i) JUMPS1(AXIS, i) + BY_##AXIS##_RUN2(i) * AXIS##_JUMP2
#define JUMPS3(AXIS, i) JUMPS2(AXIS, i) + BY_##AXIS##_RUN3(i) * AXIS##_JUMP3

// A file before this one may define these: to leave some tiles out, to conjugate an operand, or to change all the sums
// before the first is emitted.
#ifndef IS_WANTED
#define IS_WANTED true
#define A_READ widen
#define B_READ widen
#define ADJUST_RUN(sums, count, row, column)
#endif
