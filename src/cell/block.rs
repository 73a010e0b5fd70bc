//! A header and an array in one allocation, behind a pointer that fits an atomic word.

use std::alloc::{self, Layout};
use std::marker::PhantomData;
use std::ptr::{self, NonNull};
use std::slice;

pub const CACHE_LINE: usize = 64;

/// Like a raw pointer, it owns nothing and does not know its length.
pub struct Block<H, T> {
    start: NonNull<H>,
    items: PhantomData<T>,
}

impl<H, T> Block<H, T> {
    const ITEMS_OFFSET: usize = size_of::<H>().next_multiple_of(align_of::<T>());

    pub fn new(header: H, len: usize, mut item: impl FnMut(usize) -> T) -> Self {
        const { assert!(size_of::<H>() > 0) };
        let layout = Self::layout(len);
        // SAFETY: the layout includes the header, so its size is not zero.
        let start = unsafe { alloc::alloc(layout) }.cast::<H>();
        let start = NonNull::new(start).unwrap_or_else(|| alloc::handle_alloc_error(layout));
        let block = Self::from_ptr(start);
        // SAFETY: the layout has an aligned place for the header and for each of `len` items.
        unsafe {
            start.write(header);
            (0..len).for_each(|index| block.first_item().add(index).write(item(index)));
        }
        block
    }

    #[inline]
    pub fn from_ptr(start: NonNull<H>) -> Self {
        Self {
            start,
            items: PhantomData,
        }
    }

    #[inline]
    pub fn start(self) -> NonNull<H> {
        self.start
    }

    #[inline]
    pub fn as_ptr(self) -> *mut H {
        self.start.as_ptr()
    }

    /// # Safety
    /// The block came from `new` and is not freed during `'a`.
    #[inline]
    pub unsafe fn header<'a>(self) -> &'a H {
        // SAFETY: `new` wrote the header, and the caller keeps it alive.
        unsafe { self.start.as_ref() }
    }

    /// # Safety
    /// As for `header`, and `len` is what `new` was given.
    #[inline]
    pub unsafe fn items<'a>(self, len: usize) -> &'a [T] {
        // SAFETY: `new` wrote `len` items, and the caller keeps them alive.
        unsafe { slice::from_raw_parts(self.first_item(), len) }
    }

    /// Drops the header and the items, and frees the memory.
    ///
    /// # Safety
    /// As for `items`, and nothing uses the block afterwards.
    pub unsafe fn free(self, len: usize) {
        // SAFETY: the caller has the only access, and the layout is the one `new` used.
        unsafe {
            ptr::slice_from_raw_parts_mut(self.first_item(), len).drop_in_place();
            self.start.drop_in_place();
            alloc::dealloc(self.as_ptr().cast(), Self::layout(len));
        }
    }

    #[inline]
    pub fn first_item(self) -> *mut T {
        self.as_ptr().wrapping_byte_add(Self::ITEMS_OFFSET).cast()
    }

    /// Starts fetching an item, which need not exist.
    #[inline(always)]
    pub fn prefetch(self, index: usize) {
        let item = self.first_item().wrapping_add(index);
        for offset in (0..size_of::<T>()).step_by(CACHE_LINE) {
            prefetch(item.wrapping_byte_add(offset).cast());
        }
    }

    #[inline(always)]
    pub fn prefetch_header(self) {
        prefetch(self.as_ptr().cast());
    }

    fn layout(len: usize) -> Layout {
        Layout::array::<T>(len)
            .and_then(|items| Layout::new::<H>().extend(items))
            .expect("tables and rings are far smaller than the address space")
            .0
    }
}

impl<H, T> Clone for Block<H, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<H, T> Copy for Block<H, T> {}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn prefetch(address: *const i8) {
    use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
    // SAFETY: every x86-64 processor has the instruction, and it never faults.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(address) }
}

#[cfg(not(target_arch = "x86_64"))]
fn prefetch(_address: *const i8) {}
