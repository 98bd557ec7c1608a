// Elementwise work in the order of the output. One work-group covers:
//
//   | item 0 | item 1 | .. | item GROUP-1 | item 0 | item 1 | ..
//   |<WIDTH >|                            |
//   |<------------ pack 0 --------------->|<------ pack 1 ----  .. PACKS packs
//
// GROUP  work-items per group
// WIDTH  neighbouring elements per pack: 16 bytes' worth if the operands are aligned, else 1
// PACKS  packs per work-item; all are loaded before any is used, to keep memory busy
// LEN    elements in all
//
// A line that starts with a dollar sign is replaced by generated code.

#define SPAN (GROUP * PACKS * WIDTH)
#define EXISTS(e) (first + (e) / WIDTH * (GROUP * WIDTH) + (e) % WIDTH < LEN)

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void run(
    $parameters
) {
    $arguments
    $arrays
    const index_t first = (index_t)get_group_id(0) * SPAN + (index_t)get_local_id(0) * WIDTH;

    EACH(p, PACKS) {
        const index_t i = first + p * (GROUP * WIDTH);
        const int e = p * WIDTH;
        if (LEN % SPAN == 0 || i + WIDTH <= LEN) {
            $load_pack
        } else if (LEN % WIDTH != 0) {
            EACH(k, WIDTH - 1) if (i + k < LEN) {
                $load_one
            }
        }
    }

    EACH(e, PACKS * WIDTH) {
        $compute
    }

    EACH(p, PACKS) {
        const index_t i = first + p * (GROUP * WIDTH);
        const int e = p * WIDTH;
        if (LEN % SPAN == 0 || i + WIDTH <= LEN) {
            $store_pack
        } else if (LEN % WIDTH != 0) {
            EACH(k, WIDTH - 1) if (i + k < LEN) {
                $store_one
            }
        }
    }
}
