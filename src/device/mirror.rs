//! Copies that a buffer keeps on other devices, so that an operand reused there moves only once.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::Device;
use super::storage::{Buffer, List, Mirrors};
use crate::dtype::DType;
use crate::error::Result;
use crate::layout::Layout;

/// The most copies one buffer keeps: of itself or of views of it, on all devices together.
const MAX_MIRRORS: usize = 16;

/// Every buffer's list of copies, so that a device that runs out of memory can drop the copies that it holds.
static LISTS: Mutex<Vec<Weak<List>>> = Mutex::new(Vec::new());

pub(super) fn forget_all_on(device: &Device) {
    let lists: Vec<_> = LISTS.lock().iter().filter_map(Weak::upgrade).collect();
    lists.iter().for_each(|list| list.lock().retain(|(_, copy)| !copy.is_on(device)));
}

impl Mirrors {
    #[inline]
    pub fn clear(&self) {
        if let Some(list) = self.0.get() {
            list.lock().clear();
        }
    }

    pub fn find(&self, device: &Device, layout: &Layout) -> Option<Buffer> {
        let list = self.0.get()?.lock();
        list.iter().find(|(key, copy)| key == layout && copy.is_on(device)).map(|(_, copy)| copy.clone())
    }

    fn insert(&self, layout: Layout, copy: Buffer) {
        let list = self.0.get_or_init(|| {
            let (list, mut lists) = (Arc::default(), LISTS.lock());
            if lists.len() == lists.capacity() {
                lists.retain(|list| list.strong_count() > 0);
            }
            lists.push(Arc::downgrade(&list));
            list
        });
        let mut list = list.lock();
        if list.len() == MAX_MIRRORS {
            list.remove(0);
        }
        list.push((layout, copy));
    }
}

impl Buffer {
    /// Like [`copy_to`](Self::copy_to), but caches the copy. A buffer that is lent to the user is copied afresh each
    /// time, since the user may have changed it.
    pub(crate) fn mirror(&self, device: &Device, dtype: DType, layout: &Layout) -> Result<Buffer> {
        if let Some(copy) = self.mirrors().find(device, layout).filter(|_| !self.is_lent()) {
            return Ok(copy);
        }
        let copy = self.copy_to(device, dtype, layout)?;
        if !self.is_lent() {
            self.mirrors().insert(layout.clone(), copy.clone());
        }
        Ok(copy)
    }
}
