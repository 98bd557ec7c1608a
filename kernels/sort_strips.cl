// Included before the kernels of a radix sort, each pass of which goes by the byte at `shift`. A lane of LANE elements is
// cut into STRIPS strips of STRIP elements, and a group goes through one strip, a tile at a time.

#define TILE (GROUP * ITEMS)
#define BYTE(x) ((uint)(key(x) >> shift) & 255)

// Declares the position of the lane's `first` element, and the indices in the lane where the group's strip begins and
// ends.
#define LOCATE_STRIP                                                                                   \
    const index_t group = get_group_id(0), lane = BY_STRIPS(group), strip = group - lane * STRIPS;     \
    const index_t first = lane * LANE, begin = strip * STRIP, end = begin + min((index_t)STRIP, LANE - begin);
