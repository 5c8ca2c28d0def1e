//! How large Arrow values become once none of them share their bytes.

use std::ops::Range;

use arrow::array::{Array, AsArray, OffsetSizeTrait, downcast_run_array};
use arrow::datatypes::{ArrowNativeType, DataType};

/// Each value takes from it no more than its JSON will, so the count ends soon however much is shared.
pub(crate) struct Allowance {
    pub bytes: usize,
    /// What a null or a struct takes: the fields of its column, each of which gets a slot for it.
    pub width: usize,
}

fn spanned<O: OffsetSizeTrait>(offsets: &[O], rows: &Range<usize>) -> Range<usize> {
    offsets[rows.start].as_usize()..offsets[rows.end].as_usize()
}

impl Allowance {
    fn take(&mut self, bytes: usize) -> Option<()> {
        self.bytes.checked_sub(bytes).map(|left| self.bytes = left)
    }

    fn take_viewed<O: OffsetSizeTrait>(&mut self, array: &dyn Array, mut rows: Range<usize>) -> Option<()> {
        let lists = array.as_list_view::<O>();
        rows.try_for_each(|row| {
            let start = lists.value_offset(row).as_usize();
            self.take_rows(lists.values(), start..start + lists.value_size(row).as_usize())
        })
    }

    /// `None` once it is used up.
    pub fn take_rows(&mut self, array: &dyn Array, mut rows: Range<usize>) -> Option<()> {
        use DataType::*;
        let viewed = |views: &[u128]| views[rows.clone()].iter().map(|view| *view as u32 as usize).sum();
        let each = if matches!(array.data_type(), Null | Struct(_)) { self.width } else { 1 };
        self.take(rows.len().checked_mul(each)?)?;
        match array.data_type() {
            _ if rows.is_empty() => Some(()),
            Utf8 => self.take(spanned(array.as_string::<i32>().offsets(), &rows).len()),
            LargeUtf8 => self.take(spanned(array.as_string::<i64>().offsets(), &rows).len()),
            Binary => self.take(spanned(array.as_binary::<i32>().offsets(), &rows).len()),
            LargeBinary => self.take(spanned(array.as_binary::<i64>().offsets(), &rows).len()),
            Utf8View => self.take(viewed(array.as_string_view().views())),
            BinaryView => self.take(viewed(array.as_binary_view().views())),
            FixedSizeBinary(size) => self.take(rows.len().checked_mul(size.as_usize())?),
            Struct(_) => {
                array.as_struct().columns().iter().try_for_each(|it| self.take_rows(it, rows.clone()))
            }
            List(_) => self
                .take_rows(array.as_list::<i32>().values(), spanned(array.as_list::<i32>().offsets(), &rows)),
            LargeList(_) => self
                .take_rows(array.as_list::<i64>().values(), spanned(array.as_list::<i64>().offsets(), &rows)),
            Map(..) => self.take_rows(array.as_map().entries(), spanned(array.as_map().offsets(), &rows)),
            FixedSizeList(_, size) => {
                let items = rows.start * size.as_usize()..rows.end * size.as_usize();
                self.take_rows(array.as_fixed_size_list().values(), items)
            }
            ListView(_) => self.take_viewed::<i32>(array, rows),
            LargeListView(_) => self.take_viewed::<i64>(array, rows),
            Dictionary(..) if !array.as_any_dictionary().values().is_empty() => {
                let some = array.slice(rows.start, rows.len());
                let (keys, values) =
                    (some.as_any_dictionary().normalized_keys(), array.as_any_dictionary().values());
                let mut given = keys.into_iter().enumerate().filter(|(row, _)| some.is_valid(*row));
                given.try_for_each(|(_, key)| self.take_rows(values, key..key + 1))
            }
            RunEndEncoded(..) => downcast_run_array!(
                array => rows.try_for_each(|row| {
                    let run = array.get_physical_index(row);
                    self.take_rows(array.values(), run..run + 1)
                }),
                _ => None,
            ),
            _ => Some(()),
        }
    }
}
