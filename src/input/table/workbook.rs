//! Reads Excel workbooks.

use std::{
    error::Error,
    io::{self, Cursor, Read},
};

use calamine::{Data, Reader, Xlsx};
use zip::ZipArchive;

use super::Grid;
use crate::input::limits;

/// Each worksheet's name and cells.
pub(super) fn grids(bytes: &[u8]) -> Result<Vec<(String, Grid)>, String> {
    read(bytes).map_err(|cause| format!("cannot read it as xlsx: {cause}; save it as CSV"))
}

fn read(bytes: &[u8]) -> Result<Vec<(String, Grid)>, Box<dyn Error>> {
    check_size(bytes)?;
    let mut workbook = Xlsx::new(Cursor::new(bytes))?;
    let mut grids = Vec::new();
    let mut size = 0;
    for name in workbook.sheet_names() {
        // Cell by cell, since a whole range takes memory for every blank up to the farthest cell.
        let mut cells = match workbook.worksheet_cells_reader(&name) {
            Err(calamine::XlsxError::NotAWorksheet(_)) => continue,
            cells => cells?,
        };
        let mut grid = Grid::new();
        while let Some(cell) = cells.next_cell()? {
            let text = Data::from(cell.get_value().clone()).to_string();
            // Many cells can share one long string.
            size += text.len();
            if size > limits::RECORD_BYTES {
                return Err(limits::too_large().into());
            }
            let (row, column) = cell.get_position();
            let number = row as usize + 1;
            let column = column as usize;
            match grid.last_mut() {
                _ if text.trim().is_empty() => {}
                Some((last, cells)) if *last == number => cells.push((column, text)),
                _ => grid.push((number, vec![(column, text)])),
            }
        }
        grids.push((name, grid));
    }
    Ok(grids)
}

/// Guards against zip bombs by unpacking every entry, since the sizes that an archive states may be
/// false.
fn check_size(bytes: &[u8]) -> Result<(), Box<dyn Error>> {
    let mut archive = ZipArchive::new(Cursor::new(bytes))?;
    let mut remaining_bytes = limits::RECORD_BYTES as u64;
    for index in 0..archive.len() {
        let size =
            io::copy(&mut archive.by_index(index)?.take(remaining_bytes + 1), &mut io::sink())?;
        remaining_bytes = remaining_bytes
            .checked_sub(size)
            .ok_or_else(|| format!("unpacked, {}", limits::too_large()))?;
    }
    Ok(())
}
