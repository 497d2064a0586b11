// Combinational logic: the CRC-32 of each page, a word at a time ("slicing by 4").
// tables[256 * k + b] is the remainder of byte b followed by k zero bytes.
kernel void checksum(global const uint *pages, constant uint *tables, global uint *checksums,
                     int page_words, int count) {
  int page = get_global_id(0);
  if (page >= count) return;
  uint crc = ~0u;
  for (int k = 0; k < page_words; k++) {
    crc ^= pages[page * page_words + k];
    crc = tables[768 + (crc & 255)] ^ tables[512 + (crc >> 8 & 255)]
        ^ tables[256 + (crc >> 16 & 255)] ^ tables[crc >> 24];
  }
  checksums[page] = ~crc;
}
