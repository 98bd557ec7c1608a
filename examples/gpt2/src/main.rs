//! Continues a text with a published GPT-2, always taking the likeliest token. From this folder:
//!
//!     pip install huggingface_hub
//!     hf download distilbert/distilgpt2 model.safetensors config.json tokenizer.json --local-dir target/model
//!     cargo run --release -- target/model "The best way to learn Rust is" 48
//!
//! openai-community/gpt2 and its larger siblings work in the same way.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, anyhow, ensure};
use ndfuse::io::SafetensorsReader;
use ndfuse::prelude::*;
use tokenizers::{DecodeOptions, EncodeOptions};

type Array = NdArray<f32>;

#[derive(serde::Deserialize)]
struct Config {
    n_layer: usize,
    n_head: usize,
    n_embd: usize,
    n_positions: usize,
    layer_norm_epsilon: f32,
    eos_token_id: u32,
}

struct Layer {
    weight: Array,
    bias: Array,
}

impl Layer {
    fn linear(&self, x: &Array) -> Array {
        x.dot(&self.weight) + &self.bias
    }

    fn norm(&self, x: &Array, epsilon: f32) -> Array {
        let (mean, variance) = (x.mean_axis(-1).insert_axis(-1), x.var_axis(-1, 0.0).insert_axis(-1));
        (x - mean) / (variance + epsilon).sqrt() * &self.weight + &self.bias
    }
}

struct Block {
    attention_norm: Layer,
    attention_in: Layer,
    attention_out: Layer,
    mlp_norm: Layer,
    mlp_in: Layer,
    mlp_out: Layer,
    /// The cached keys and values of the tokens so far, by head, position and feature.
    keys: Array,
    values: Array,
}

impl Block {
    /// Causal self-attention. The rows of `x` follow `past` earlier tokens, and each attends to itself and all before
    /// it.
    fn attend(&mut self, x: &Array, past: usize) -> Result<Array> {
        let (n, heads, features) = (x.nrows(), self.keys.shape()[0], self.keys.shape()[2]);
        let end = past + n;
        let qkv = self.attention_in.linear(x).reshape((n, 3, heads, features))?.permuted_axes([1, 2, 0, 3]);
        self.keys.set_slice(s![.., past..end, ..], qkv.index_axis(0, 1));
        self.values.set_slice(s![.., past..end, ..], qkv.index_axis(0, 2));
        let (keys, values) = (self.keys.slice(s![.., ..end, ..]), self.values.slice(s![.., ..end, ..]));

        let scores = qkv.index_axis(0, 0).dot(&keys.swapped_axes(1, 2)) / (features as f32).sqrt();
        let positions = NdArray::range(0, end as i32, 1);
        let is_visible = positions.less_equal(positions.slice(s![past.., NewAxis]));
        let mixed = is_visible.if_else(scores, f32::NEG_INFINITY).softmax(-1).dot(&values);
        Ok(self.attention_out.linear(&mixed.swapped_axes(0, 1).reshape(x.shape())?))
    }
}

struct Model {
    config: Config,
    tokens: Array,
    positions: Array,
    blocks: Vec<Block>,
    norm: Layer,
    /// How many tokens the model has seen.
    past: usize,
}

impl Model {
    fn load(folder: &Path, device: &Device) -> Result<Model> {
        let file = SafetensorsReader::open(folder.join("model.safetensors"))?;
        let config = std::fs::read(folder.join("config.json")).context("cannot read config.json")?;
        let config: Config = serde_json::from_slice(&config).context("config.json is not that of a GPT-2")?;
        // Checkpoints differ in whether their names have this prefix.
        let prefix = if file.shape("wte.weight").is_ok() { "" } else { "transformer." };
        let read = |name: &str| file.read_as::<f32>(&format!("{prefix}{name}"))?.to_device(device);
        let layer = |name: &str| -> Result<Layer> {
            Ok(Layer { weight: read(&format!("{name}.weight"))?, bias: read(&format!("{name}.bias"))? })
        };
        let empty = Array::zeros((config.n_head, config.n_positions, config.n_embd / config.n_head))
            .to_device(device)?;
        let block = |i| {
            Ok(Block {
                attention_norm: layer(&format!("h.{i}.ln_1"))?,
                attention_in: layer(&format!("h.{i}.attn.c_attn"))?,
                attention_out: layer(&format!("h.{i}.attn.c_proj"))?,
                mlp_norm: layer(&format!("h.{i}.ln_2"))?,
                mlp_in: layer(&format!("h.{i}.mlp.c_fc"))?,
                mlp_out: layer(&format!("h.{i}.mlp.c_proj"))?,
                keys: empty.clone(),
                values: empty.clone(),
            })
        };
        let blocks = (0..config.n_layer).map(block).collect::<Result<_>>()?;
        let (tokens, positions, norm) = (read("wte.weight")?, read("wpe.weight")?, layer("ln_f")?);
        Ok(Model { config, tokens, positions, blocks, norm, past: 0 })
    }

    /// Reads `ids`, and gives the likeliest token to follow.
    fn next(&mut self, ids: &[u32]) -> Result<u32> {
        let (past, end, epsilon) = (self.past, self.past + ids.len(), self.config.layer_norm_epsilon);
        let ids: NdArray<i64> = ids.iter().map(|&id| i64::from(id)).collect();
        let mut x = self.tokens.select(0, &ids) + self.positions.slice(s![past..end, ..]);
        for block in &mut self.blocks {
            x = &x + block.attend(&block.attention_norm.norm(&x, epsilon), past)?;
            let hidden = block.mlp_in.linear(&block.mlp_norm.norm(&x, epsilon));
            let gelu = hidden.mapv(|v| 0.5 * v * (1.0 + (0.7978846 * (v + 0.044715 * v * v * v)).tanh()));
            x = &x + block.mlp_out.linear(&gelu);
        }
        self.past = end;
        Ok(self.tokens.dot(&self.norm.norm(&x.row(-1), epsilon)).argmax().item()? as u32)
    }
}

fn main() -> Result<()> {
    let mut args = std::env::args().skip(1);
    let folder = PathBuf::from(args.next().context("usage: gpt2 FOLDER [PROMPT [TOKENS]]")?);
    let prompt = args.next().unwrap_or("The best way to learn Rust is".into());
    let count: usize =
        args.next().map_or(Ok(48), |count| count.parse()).context("TOKENS must be a number")?;

    let device = Device::try_best()?;
    let mut model = Model::load(&folder, &device)?;
    let tokenizer =
        tokenizers::from_file(folder.join("tokenizer.json")).map_err(|e| anyhow!("tokenizer.json: {e}"))?;
    let encoded =
        tokenizer.encode(&prompt[..], &EncodeOptions::default()).wait().map_err(anyhow::Error::from_boxed)?;
    let (mut ids, most) = (encoded[0].ids().to_vec(), model.config.n_positions);
    ensure!(!ids.is_empty(), "the prompt is empty");
    ensure!(count <= most.saturating_sub(ids.len()), "the model takes only {most} tokens, with the prompt's");

    print!("{prompt}");
    // A token may be part of a character, which the stream holds back until it is whole.
    let mut stream = tokenizer.decode_stream(ids.clone(), DecodeOptions::default());
    let (started, mut made) = (Instant::now(), 0);
    while made < count && ids != [model.config.eos_token_id] {
        ids = vec![model.next(&ids)?];
        made += 1;
        print!("{}", stream.step(&ids).map_err(anyhow::Error::from_boxed)?.unwrap_or_default());
        std::io::stdout().flush()?;
    }
    println!();
    eprintln!("{made} tokens on {device}, {:.1} a second", made as f64 / started.elapsed().as_secs_f64());
    Ok(())
}
