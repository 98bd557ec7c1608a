//! Chooses a product's kernel on a device, and the sizes of its tiles.

use crate::backend::opencl::{Limits, TemplateLaunch, kernel_file, sum_type};
use crate::dtype::DType;

/// The most multiplications in a product that uses small tensor-core tiles. Small tiles read their operands more often,
/// but large ones would have to split K to fill the device, and adding up the parts would take as long as the product.
const MAX_MODEST: usize = 1 << 31;
/// From this K on, splitting K alone gives enough groups to fill the device.
const MIN_LONG: usize = 1 << 17;
/// A long K leads to large blocks per work-item only if both sides reach this, since small tiles would have few
/// work-items.
const MIN_LONG_SIDE: usize = 64;
/// A product with at most this many rows or columns would leave most of an ordinary tile empty.
const MAX_THIN: usize = 16;
/// Thin tiles are up to this long, so a thin product uses them only if its other side can fill one.
const MIN_THIN_LEN: usize = 128;
/// A result of this many elements fills a GPU even when each work-item computes a large block of it.
const MIN_LARGE: usize = 1 << 18;
/// The side of the smallest square tile for tensor cores. A product with a shorter side needs a thin tile there.
const TENSOR_TILE: usize = 64;
/// With a shorter K, the pipeline of the tensor-core kernel would have too few steps to overlap.
const MIN_TENSOR_K: usize = 32;
/// A thin product is bound by memory, so it goes to the tensor cores only if its matrix is large: at least this long
/// on its other side, and at least [`MIN_THIN_TENSOR_K`] along K.
const MIN_THIN_TENSOR_LEN: usize = 512;
const MIN_THIN_TENSOR_K: usize = 256;
/// The most local memory for a portable tile. Only NVIDIA's generation 9 is known to allow more.
const MAX_LOCAL_BYTES: usize = 48 << 10;

/// The widths of a tile for `wgmma`, each with its stages, its resident groups, and the relative time that such a tile
/// takes a compute unit. The times were measured at a side of 4,096.
const WARPGROUP_TILES: [[usize; 4]; 3] = [[256, 4, 1, 10], [128, 6, 1, 6], [64, 4, 2, 4]];
/// The work-items for such a tile: two warpgroups.
const WARPGROUP_ITEMS: usize = 256;
/// From this K on, tiles that do not fill the device are split along K at little cost.
const MIN_CHEAP_SPLIT: usize = 1 << 13;

#[derive(Clone, Copy)]
pub(crate) struct ProductShape {
    pub batch: usize,
    pub m: usize,
    pub n: usize,
    pub k: usize,
}

impl ProductShape {
    fn is_modest(self) -> bool {
        (self.batch * self.m * self.n).saturating_mul(self.k) <= MAX_MODEST
    }
}

/// How a kernel divides the work.
pub(crate) struct MatrixTiling<'a> {
    pub launch: TemplateLaunch<'a>,
    /// The tile's lengths along M, N and K.
    pub tile: [usize; 3],
    pub group: usize,
    /// How many groups one compute unit runs at a time.
    pub resident: usize,
    /// Whether a group takes several tiles in turn, so that only the resident groups are launched.
    pub is_persistent: bool,
    /// The most consecutive elements per load.
    pub pack: usize,
    /// The consecutive results that a work-item passes to the epilogue together.
    pub run: usize,
}

/// The tiling for `matmul.cl`. `is_along_k` says whether the larger operand is contiguous along K.
pub(crate) fn portable<'a>(
    dtype: DType,
    ProductShape { batch, m, n, k }: ProductShape,
    is_along_k: bool,
    limits: &Limits,
) -> MatrixTiling<'a> {
    let size = sum_type(dtype).size();
    // A few rows times a large matrix is bound by memory, unless most of each tile is wasted.
    let is_thin = limits.is_gpu && m.min(n) <= MAX_THIN && m.max(n) >= MIN_THIN_LEN;
    // A long K is shared between groups, which fills the device as more tiles would.
    let is_long = m.min(n) >= MIN_LONG_SIDE && k >= MIN_LONG;
    let is_large = limits.is_gpu && (batch * m * n >= MIN_LARGE || is_long) && m.min(n) > MAX_THIN;
    // The shortest and the longest side of a tile, and its depth. A thin product's tile reads whole cache lines of the
    // large matrix.
    let (least, most, depth) = match size {
        4 if is_thin && is_along_k => (8, 64, 32),
        4 if is_thin => (8, 128, 16),
        _ if is_thin => (8, 128, 8),
        _ => (
            if batch > 1 && limits.is_gpu { 16 } else { 32 },
            128,
            if size == 4 && is_large { 16 } else { 8 },
        ),
    };
    let mut tile = [m, n].map(|len| len.next_power_of_two().clamp(least, most));
    let item = match size {
        4 if is_large && limits.has_few_registers => [8, 4],
        4 if is_large => [8, 8],
        8 if is_large && !limits.has_few_registers => [8, 4],
        _ => [4, 4],
    };
    while tile[0] * tile[1] > item[0] * item[1] * limits.group().min(256)
        || 2 * depth * (tile[0] + tile[1] + 8) * size > limits.local_bytes.min(MAX_LOCAL_BYTES)
    {
        tile[usize::from(tile[1] / item[1] > tile[0] / item[0])] /= 2;
    }
    let launch = TemplateLaunch::new(kernel_file!("arithmetic", "matmul_operands", "matmul"))
        .define("ITEM_M", item[0])
        .define("ITEM_N", item[1]);
    let group = tile[0] * tile[1] / (item[0] * item[1]);
    let (tile, resident) = ([tile[0], tile[1], depth], (512 / group).min(if is_thin { 10 } else { 8 }));
    MatrixTiling {
        launch,
        tile,
        group,
        resident,
        is_persistent: false,
        pack: (16 / dtype.size()).min(4),
        run: 4,
    }
}

/// The tiling of the generic variant, which serves all shapes. It gives the same bits as any other portable tiling,
/// because each adds a sum's products in the same order.
pub(super) fn generic<'a>(dtype: DType, limits: &Limits) -> MatrixTiling<'a> {
    MatrixTiling { pack: 1, ..portable(dtype, ProductShape { batch: 1, m: 64, n: 64, k: 1 }, false, limits) }
}

/// The tiling for `matmul_wgmma.cl`, if it suits the product. The device must have those instructions.
pub(super) fn on_warpgroups<'a>(
    dtype: DType,
    shape: ProductShape,
    limits: &Limits,
) -> Option<MatrixTiling<'a>> {
    let ProductShape { batch, m, n, k } = shape;
    let is_large = !shape.is_modest() && m.min(n) >= TENSOR_TILE && k >= MIN_TENSOR_K;
    if !(dtype.is_half() && is_large && limits.group() >= WARPGROUP_ITEMS) {
        return None;
    }
    let time = |&[width, _, _, each]: &[usize; 4]| {
        let tiles = batch * m.div_ceil(128) * n.div_ceil(width);
        let is_split = k >= MIN_CHEAP_SPLIT && 2 * tiles <= limits.compute_units;
        each * if is_split { tiles } else { tiles.next_multiple_of(limits.compute_units) }
    };
    let [width, stages, resident, _] = WARPGROUP_TILES.into_iter().min_by_key(time)?;
    Some(MatrixTiling {
        launch: TemplateLaunch::new(kernel_file!(
            "arithmetic",
            "matmul_operands",
            "matmul_tensor",
            "matmul_wgmma"
        ))
        .define("STAGES", stages),
        tile: [128, width, 64],
        group: WARPGROUP_ITEMS,
        resident,
        is_persistent: true,
        pack: 8,
        run: 8,
    })
}

/// The tiling for `matmul_mma.cl`, if the device and the product suit tensor cores. A thin product reads each element
/// of its large operand only once, so a copy would not pay, and that operand must be `aligned` already.
pub(crate) fn on_tensor_cores<'a>(
    dtype: DType,
    shape: ProductShape,
    aligned: bool,
    limits: &Limits,
) -> Option<MatrixTiling<'a>> {
    let ProductShape { m, n, k, .. } = shape;
    let (is_thin, few) = (m.min(n) < TENSOR_TILE, m.min(n).next_power_of_two().max(16));
    let thin =
        |depth: usize| if m < n { ([few, 128, depth], [few, 32]) } else { ([128, few, depth], [32, few]) };
    let small = |depth: usize| ([TENSOR_TILE, TENSOR_TILE, depth], [32, 32]);
    // Only generation 9 is known to take more than 48 KiB of local memory.
    let ((tile, warp), stages, resident) = match (limits.nvidia_generation, dtype) {
        _ if k < MIN_TENSOR_K
            || (is_thin && !(aligned && m.max(n) >= MIN_THIN_TENSOR_LEN && k >= MIN_THIN_TENSOR_K)) =>
        {
            return None;
        }
        (9, DType::F16 | DType::BF16) if is_thin => (thin(64), 6, 1),
        (9, DType::F64) if is_thin => (thin(16), 6, 1),
        _ if is_thin => return None,
        (9, DType::F16 | DType::BF16) if shape.is_modest() => (small(64), 4, 1),
        (8.., DType::F16 | DType::BF16) => (([128, 128, 32], [64, 64]), 2, 1),
        (9, DType::F64) if shape.is_modest() => (small(16), 3, 2),
        (9, DType::F64) => (([128, 64, 16], [64, 32]), 4usize, 2),
        _ => return None,
    };
    Some(MatrixTiling {
        launch: TemplateLaunch::new(kernel_file!(
            "arithmetic",
            "matmul_operands",
            "matmul_tensor",
            "matmul_mma"
        ))
        .define("WARP_M", warp[0])
        .define("WARP_N", warp[1])
        .define("STAGES", stages),
        tile,
        group: 32 * tile[0] * tile[1] / (warp[0] * warp[1]),
        resident,
        is_persistent: false,
        pack: 16 / dtype.size(),
        run: 2,
    })
}
