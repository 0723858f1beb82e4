// Packs files as a tar file. The result only refers to them, so they are read as it is sent.
const block = 512;
const longestName = 100;
const largestSize = 8 ** 11 - 1;
const encoder = new TextEncoder();

/** @param {number} size */
const padding = (size) => new Uint8Array((block - size % block) % block);

/**
 * @param {string} name
 * @param {number} size
 * @param {'0' | 'x'} type a file, or the pax records of the next one
 */
function header(name, size, type) {
  const bytes = new Uint8Array(block);
  const put = (/** @type {number} */ at, /** @type {string} */ field) => bytes.set(encoder.encode(field), at);
  put(0, name);
  put(100, '0000600');
  put(124, size.toString(8).padStart(11, '0'));
  put(148, ' '.repeat(8)); // The checksum counts itself as spaces.
  put(156, type);
  put(257, 'ustar\u000000');
  put(148, `${bytes.reduce((sum, byte) => sum + byte).toString(8).padStart(6, '0')}\0`);
  return bytes;
}

/**
 * A pax record starts with its length, that number included.
 * @param {string} key
 * @param {string | number} value
 */
function record(key, value) {
  const rest = ` ${key}=${value}\n`;
  const size = encoder.encode(rest).length;
  return `${size + String(size + String(size).length).length}${rest}`;
}

/** @param {[string, Blob][]} files each with its path */
export function tar(files) {
  /** @type {BlobPart[]} */
  const parts = [];
  for (const [name, file] of files) {
    if (encoder.encode(name).length > longestName || file.size > largestSize) {
      const records = encoder.encode(record('path', name) + record('size', file.size));
      parts.push(header('pax', records.length, 'x'), records, padding(records.length), header('file', 0, '0'));
    } else {
      parts.push(header(name, file.size, '0'));
    }
    parts.push(file, padding(file.size));
  }
  return new Blob([...parts, new Uint8Array(2 * block)]);
}
