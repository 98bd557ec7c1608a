//! A multilayer perceptron, trained with Adam.

use ndfuse::prelude::*;
use ndfuse::{Evaluate, Result};

use crate::uniform;

pub struct Mlp {
    pub params: Vec<NdArray<f32>>,
    m: Vec<NdArray<f32>>,
    v: Vec<NdArray<f32>>,
    t: i32,
}

impl Mlp {
    pub fn new(sizes: &[usize], device: &Device) -> Result<Mlp> {
        let mut params = vec![];
        for (seed, w) in (3..).zip(sizes.windows(2)) {
            let bound = (6.0 / w[0] as f32).sqrt();
            params.push(uniform(w, bound, seed).to_device(device)?.eval()?);
            params.push(NdArray::zeros(w[1]).to_device(device)?.eval()?);
        }
        let zeros = || {
            params
                .iter()
                .map(|p| NdArray::zeros(p.shape()).to_device(device)?.eval())
                .collect::<Result<Vec<_>>>()
        };
        Ok(Mlp { m: zeros()?, v: zeros()?, params, t: 0 })
    }

    /// One step, left pending. Gives the loss before it.
    pub fn step(&mut self, x: &NdArray<f32>, labels: &NdArray<i64>) -> NdArray<f32> {
        let layers = self.params.len() / 2;
        let mut acts = vec![x.clone()];
        for l in 0..layers {
            let z = acts[l].dot(&self.params[2 * l]) + &self.params[2 * l + 1];
            acts.push(if l + 1 < layers { z.maximum(0.0) } else { z });
        }
        let p = acts.pop().unwrap().softmax(1);
        let labels = labels.insert_axis(1);
        let loss = -p.take_along_axis(1, &labels).ln().mean();
        let mut d =
            (&p - NdArray::range(0, p.ncols() as i64, 1).equal(&labels).cast::<f32>()) / x.nrows() as f32;
        let mut grads = vec![];
        for l in (0..layers).rev() {
            grads.extend([d.sum_axis(0), acts[l].t().dot(&d)]);
            if l > 0 {
                d = acts[l].greater(0.0).if_else(d.dot(&self.params[2 * l].t()), 0.0);
            }
        }
        self.t += 1;
        let (c1, c2) = (1.0 - 0.9f32.powi(self.t), 1.0 - 0.999f32.powi(self.t));
        for (i, g) in grads.into_iter().rev().enumerate() {
            self.m[i] = &self.m[i] * 0.9 + &g * 0.1;
            self.v[i] = &self.v[i] * 0.999 + &g * &g * 0.001;
            self.params[i] -= &self.m[i] * (1e-3 / c1) / ((&self.v[i] / c2).sqrt() + 1e-8);
        }
        loss
    }

    pub fn eval(&self) -> Result<()> {
        ndfuse::eval(
            &self.params.iter().chain(&self.m).chain(&self.v).map(|a| a as &dyn Evaluate).collect::<Vec<_>>(),
        )
    }
}
