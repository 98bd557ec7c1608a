//! Listing devices and choosing one.

#[cfg(feature = "opencl")]
mod driver_check;

use std::cmp::Reverse;

use crate::device::{Backend, Device};
use crate::error::{Error, Result};

impl Device {
    /// The host, followed by the OpenCL devices of every platform.
    ///
    /// ```
    /// for device in ndfuse::Device::all() {
    ///     println!("{}", device.name());
    /// }
    /// ```
    pub fn all() -> Vec<Device> {
        [Device::host()].into_iter().chain(opencl_devices().0).collect()
    }

    /// The strongest GPU, or the host if there is none. An OpenCL driver for the CPU is slower than the host, so it is
    /// chosen only on request.
    ///
    /// A driver is first checked: a few small kernels must agree with the host. That takes one build, and the verdict
    /// is kept in the disk cache. A device that fails is passed over, with a warning in the log.
    ///
    /// The environment variable `NDFUSE_DEVICE` overrides the choice, with any query that [`find`](Self::find) takes.
    /// If it matches nothing, this logs a warning and gives the host. A device that has failed its check is used only
    /// if the variable selects it by name or number.
    ///
    /// ```
    /// println!("running on {}", ndfuse::Device::best().name());
    /// ```
    pub fn best() -> Device {
        Device::try_best().unwrap_or_else(|error| {
            log::warn!("{error}; using the host");
            Device::host()
        })
    }

    /// Like [`best`](Self::best), but returns an error where `best` logs a warning and falls back to the host. Having
    /// no GPU is not an error.
    ///
    /// # Errors
    /// If `NDFUSE_DEVICE` matches no device, or each device that could be chosen cannot be opened or fails its check.
    ///
    /// ```
    /// let device = ndfuse::Device::try_best()?;
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    pub fn try_best() -> Result<Device> {
        let query = std::env::var_os("NDFUSE_DEVICE").unwrap_or_default();
        let device = match query.to_string_lossy().trim() {
            "" if !opencl_devices().0.iter().any(Device::is_gpu) => Device::host(),
            "" => Device::find("gpu")?.trusted("gpu")?,
            kind if matches!(kind.to_lowercase().as_str(), "gpu" | "opencl") => {
                Device::find(kind)?.trusted(kind)?
            }
            name => Device::find(name)?,
        };
        log::info!("using {device}");
        Ok(device)
    }

    /// The device that `query` names, in any letter case. If the device fails its [check](Self::best), this logs a
    /// warning but still returns it. The queries `gpu` and `opencl` prefer a device that passes.
    ///
    /// | Query | Device |
    /// |---|---|
    /// | `host` | the host |
    /// | `gpu` | the strongest GPU |
    /// | `opencl` | the strongest OpenCL device, GPUs first |
    /// | `opencl:N` | OpenCL device `N`, from 0, in the order of [`all`](Self::all) |
    /// | anything else | the first OpenCL device whose name contains it |
    ///
    /// # Errors
    /// If nothing matches, in which case the error lists what was found instead; or if the device cannot be opened.
    ///
    /// ```
    /// assert!(ndfuse::Device::find("Host")?.is_host());
    /// if let Err(why) = ndfuse::Device::find("gpu") {
    ///     println!("{why}");
    /// }
    /// # Ok::<(), ndfuse::Error>(())
    /// ```
    pub fn find(query: &str) -> Result<Device> {
        let wanted = query.trim().to_lowercase();
        if wanted == "host" {
            return Ok(Device::host());
        }
        let (devices, notes) = opencl_devices();
        let mut candidates = devices.iter().cloned();
        let found = match (wanted.as_str(), wanted.strip_prefix("opencl:")) {
            ("", _) => None,
            ("gpu", _) => strongest(candidates.filter(Device::is_gpu)),
            ("opencl", _) => strongest(candidates),
            (_, Some(number)) => number.trim().parse().ok().and_then(|number| candidates.nth(number)),
            _ => candidates.find(|device| device.name().to_lowercase().contains(&wanted)),
        };
        let none = || {
            let describe = |(number, device): (usize, &Device)| {
                format!(
                    "opencl:{number} is {device}{}",
                    if device.is_gpu() || wanted != "gpu" { "" } else { ", which is not a GPU" }
                )
            };
            let facts: Vec<String> = devices.iter().enumerate().map(describe).chain(notes).collect();
            let words = "ask for host, gpu, opencl, opencl:N or part of a name";
            let reason = facts.join("; ");
            let is_known = wanted == "gpu" || wanted.starts_with("opencl");
            Error::NoDevice {
                query: query.to_owned(),
                reason: if is_known { reason } else { format!("{reason}; {words}") },
            }
        };
        let device = found.ok_or_else(none)?.opened()?;
        _ = device.verdict();
        Ok(device)
    }

    fn opened(self) -> Result<Device> {
        #[cfg(feature = "opencl")]
        if let Backend::OpenCl(context) = &self.0 {
            context.handles()?;
        }
        Ok(self)
    }

    /// `Ok` if the device passes the driver check, or else why it does not. The host always passes.
    fn verdict(&self) -> std::result::Result<(), String> {
        match &self.0 {
            Backend::Host => Ok(()),
            #[cfg(feature = "opencl")]
            Backend::OpenCl(context) => driver_check::verdict(context),
        }
    }

    fn trusted(self, query: &str) -> Result<Device> {
        self.verdict().map(|()| self).map_err(|reason| Error::NoDevice { query: query.to_owned(), reason })
    }
}

/// The OpenCL devices, and notes on what else was looked for.
fn opencl_devices() -> (Vec<Device>, Vec<String>) {
    #[cfg(feature = "opencl")]
    {
        let found = crate::backend::opencl::discovered();
        (
            found.devices.iter().map(|context| Device(Backend::OpenCl(context.clone()))).collect(),
            found.notes.clone(),
        )
    }
    #[cfg(not(feature = "opencl"))]
    (Vec::new(), vec!["ndfuse was built without its `opencl` feature".into()])
}

/// Picks a device, preferring those that pass their check, then GPUs, then those with dedicated memory, then those with
/// more memory. Among equals, the first wins.
fn strongest(devices: impl Iterator<Item = Device>) -> Option<Device> {
    let mut devices: Vec<Device> = devices.collect();
    devices.sort_by_key(|device| match &device.0 {
        Backend::Host => Reverse((false, false, 0)),
        #[cfg(feature = "opencl")]
        Backend::OpenCl(context) => {
            Reverse((context.limits.is_gpu, !context.limits.shares_memory, context.limits.memory_bytes))
        }
    });
    devices.iter().find(|device| device.verdict().is_ok()).or(devices.first()).cloned()
}
