//! Conway's game of life, from the R-pentomino, inside a dead border.
//!
//!     cargo run --release --example life [generations]

use ndfuse::prelude::*;

const ROWS: usize = 32;
const COLS: usize = 72;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let generations: usize = std::env::args().nth(1).map_or(Ok(100), |arg| arg.parse())?;
    let device = Device::try_best()?;

    let mut board = NdArray::<u8>::zeros((ROWS, COLS)).to_device(&device)?;
    board.slice_mut(s![14..17, 44..47]).assign(array![[0, 1, 1], [1, 1, 0], [0, 1, 0]]);
    for _ in 0..generations {
        let shifted = |k: usize| board.slice(s![k / 3..ROWS - 2 + k / 3, k % 3..COLS - 2 + k % 3]);
        let block = (1..9).fold(shifted(0), |sum, k| sum + shifted(k));
        let next =
            block.zip_map(shifted(4), |block, cell| (block.equal(3) | (block - cell).equal(3)).cast::<u8>());
        board.slice_mut(s![1..-1, 1..-1]).assign(next);
    }

    println!("generation {generations} on {device}");
    for row in board.to_vec()?.chunks(COLS) {
        println!("{}", row.iter().map(|&cell| if cell == 1 { '#' } else { '.' }).collect::<String>());
    }
    Ok(())
}
