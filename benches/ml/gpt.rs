//! GPT-2, with a cache of keys and values.

use ndfuse::prelude::*;
use ndfuse::{Float, Result, concatenate};

use crate::uniform;

pub const D: usize = 768;
pub const HEADS: usize = 12;
pub const HD: usize = D / HEADS;
pub const CONTEXT: usize = 1024;

/// A weight and a bias.
pub struct Pair<T: Float>(NdArray<T>, NdArray<T>);
pub struct Block<T: Float> {
    ln1: Pair<T>,
    qkv: Pair<T>,
    out: Pair<T>,
    ln2: Pair<T>,
    up: Pair<T>,
    down: Pair<T>,
}
pub struct Gpt<T: Float> {
    wte: NdArray<T>,
    wpe: NdArray<T>,
    blocks: Vec<Block<T>>,
    ln: Pair<T>,
    pub device: Device,
}

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Style {
    /// `k = concatenate(k, new)`, as in Hugging Face and candle.
    Concat,
    /// A full-size cache, written with `slice_mut` and read up to its length.
    Slice,
    /// The same, but read in whole steps of 128 positions and masked, so that shapes rarely change.
    Bucket,
}

#[derive(Clone)]
pub struct Cache<T: Float> {
    pub kv: Vec<[NdArray<T>; 2]>,
    pub len: usize,
    pub style: Style,
}

impl<T: Float> Pair<T> {
    fn linear(&self, x: &NdArray<T>) -> NdArray<T> {
        x.dot(&self.0) + &self.1
    }
    fn norm(&self, x: &NdArray<T>) -> NdArray<T> {
        let x = x.cast::<f32>();
        let (mean, var) = (x.mean_axis(-1).insert_axis(-1), x.var_axis(-1, 0.0).insert_axis(-1));
        ((&x - mean) / (var + 1e-5).sqrt()).cast::<T>() * &self.0 + &self.1
    }
}

fn gelu<T: Float>(x: &NdArray<T>) -> NdArray<T> {
    x.cast::<f32>().mapv(|v| 0.5 * v * (1.0 + (0.7978846 * (v + 0.044715 * v * v * v)).tanh())).cast()
}

impl<T: Float> Gpt<T> {
    pub fn new(
        layers: usize,
        vocab: usize,
        device: &Device,
        mut get: impl FnMut(&str, &[usize]) -> Result<NdArray<f32>>,
    ) -> Result<Self> {
        let mut get = |name: &str, shape: &[usize]| get(name, shape)?.to_device(device)?.cast::<T>().eval();
        let (wte, wpe) = (get("wte.weight", &[vocab, D])?, get("wpe.weight", &[CONTEXT, D])?);
        let mut pair = |name: String, shape: &[usize]| -> Result<Pair<T>> {
            Ok(Pair(
                get(&format!("{name}.weight"), shape)?,
                get(&format!("{name}.bias"), &shape[shape.len() - 1..])?,
            ))
        };
        let mut blocks = vec![];
        for i in 0..layers {
            blocks.push(Block {
                ln1: pair(format!("h.{i}.ln_1"), &[D])?,
                qkv: pair(format!("h.{i}.attn.c_attn"), &[D, 3 * D])?,
                out: pair(format!("h.{i}.attn.c_proj"), &[D, D])?,
                ln2: pair(format!("h.{i}.ln_2"), &[D])?,
                up: pair(format!("h.{i}.mlp.c_fc"), &[D, 4 * D])?,
                down: pair(format!("h.{i}.mlp.c_proj"), &[4 * D, D])?,
            });
        }
        Ok(Gpt { wte, wpe, blocks, ln: pair("ln_f".into(), &[D])?, device: device.clone() })
    }

    pub fn cache(&self, style: Style) -> Cache<T> {
        let empty = NdArray::zeros((HEADS, if style == Style::Concat { 0 } else { CONTEXT }, HD));
        Cache { kv: vec![[empty.clone(), empty]; self.blocks.len()], len: 0, style }
    }

    /// The logits that follow the last of `tokens`.
    #[allow(clippy::assign_op_pattern, reason = "it is written as a model's code usually is")]
    pub fn forward(&self, tokens: &[i64], cache: &mut Cache<T>) -> Result<NdArray<T>> {
        let (n, past) = (tokens.len(), cache.len);
        let end = past + n;
        let seen = if cache.style == Style::Bucket { end.next_multiple_of(128) } else { end };
        let ids = NdArray::from_vec(tokens.to_vec()).to_device(&self.device)?;
        let mut x = self.wte.select(0, &ids) + self.wpe.slice(s![past..end, ..]);
        for (block, kv) in self.blocks.iter().zip(&mut cache.kv) {
            let qkv =
                block.qkv.linear(&block.ln1.norm(&x)).reshape((n, 3, HEADS, HD))?.permuted_axes([1, 2, 0, 3]);
            for (i, cached) in kv.iter_mut().enumerate() {
                let new = qkv.index_axis(0, i + 1);
                match cache.style {
                    Style::Concat => *cached = concatenate(1, &[&*cached, &new])?,
                    _ => cached.slice_mut(s![.., past..end, ..]).assign(&new),
                }
            }
            let (q, k, v) =
                (qkv.index_axis(0, 0), kv[0].slice(s![.., ..seen, ..]), kv[1].slice(s![.., ..seen, ..]));
            let mut scores = q.dot(&k.swapped_axes(1, 2)) * T::lit(0.125);
            if seen > past + 1 {
                let rows = NdArray::range(past as i32, end as i32, 1).insert_axis(1);
                scores =
                    NdArray::range(0, seen as i32, 1).less_equal(rows).if_else(scores, T::neg_infinity());
            }
            let mixed = scores.softmax(-1).dot(&v).swapped_axes(0, 1).reshape((n, D))?;
            x = x + block.out.linear(&mixed);
            x = &x + block.down.linear(&gelu(&block.up.linear(&block.ln2.norm(&x))));
        }
        cache.len = end;
        Ok(self.wte.dot(&self.ln.norm(&x.row(-1))))
    }
}

pub fn random_gpt<T: Float>(device: &Device, small: bool) -> Result<Gpt<T>> {
    let mut seed = 0;
    Gpt::new(if small { 2 } else { 12 }, if small { 5003 } else { 50257 }, device, |name, shape| {
        let centre = if name.contains("ln_") && name.ends_with("weight") { 1.0 } else { 0.0 };
        seed += 1;
        Ok(uniform(shape, 0.035, seed) + centre)
    })
}
