// Numbers, amounts and times in words.

/** @typedef {Record<string, number>} Amounts by resource type; memory is in MB */

export const MEMORY = 'memory-mb';

/**
 * Numbers and times are spelled here because the first use of the browser's locales takes longer than a whole page.
 * @param {number} value @returns {string} such as 1,234 or 12.5
 */
export function number(value) {
  const scale = value < 100 ? 10 : 1;
  return String(Math.round((value ?? 0) * scale) / scale).replace(/\B(?=(\d{3})+(?!\d))/g, ',');
}

/** @param {number} n @param {string} noun @returns {string} */
export const plural = (n, noun) => `${number(n)} ${noun}${n === 1 ? '' : 's'}`;

/** @param {number} mb @returns {string} */
export function memory(mb) {
  const units = ['MB', 'GB', 'TB', 'PB'];
  while (mb >= 1024 && units.length > 1) {
    mb /= 1024;
    units.shift();
  }
  return `${number(mb)} ${units[0]}`;
}

/** @param {string} type @returns {string} */
export const typeName = type => ({[MEMORY]: 'Memory', vcores: 'Vcores', 'yarn.io/gpu': 'GPUs'})[type] ?? type;

/** @param {string} type @param {number} value @returns {string} */
export const amount = (type, value) => (type === MEMORY ? memory(value ?? 0) : number(value));

/** @param {Amounts} all @returns {string[]} memory, vcores, then the others */
export const typesOf = all => [MEMORY, 'vcores', ...Object.keys(all).filter(type => type !== MEMORY && type !== 'vcores')];

/** @param {string} type @param {number} value @returns {string} with its unit, as in "3 vcores" */
export function quantity(type, value) {
  if (type === MEMORY) return memory(value ?? 0);
  return type === 'vcores' ? plural(value, 'vcore') : `${number(value)} ${typeName(type)}`;
}

/** @param {Amounts} all @param {string} [first] the type to lead with @returns {string} empty if there is nothing */
export function amounts(all, first = MEMORY) {
  const types = [...new Set([first, ...typesOf(all)])];
  return types.filter(type => all[type]).map(type => quantity(type, all[type])).join(' · ');
}

/** @param {Amounts} seconds @returns {string} memory times time */
export function work(seconds) {
  const gbSeconds = seconds[MEMORY] / 1024;
  return gbSeconds >= 3600 ? `${number(gbSeconds / 3600)} GB·h` : `${number(gbSeconds)} GB·s`;
}

/** @param {number} fraction @returns {string} */
export const percent = fraction => `${Math.round(100 * fraction) || 0}%`;

/**
 * Spells a length of time as the command line does: 850ms, 4.2s, 3m10s, 2h05m or 3d04h. Its twin is human.Duration.
 * @param {number} lengthMs clocks that differ can make it negative, which counts as none
 * @returns {string}
 */
export function duration(lengthMs) {
  const ms = Math.max(Math.round(lengthMs), 0);
  const s = Math.round(ms / 1000);
  if (ms === 0) return '0s';
  if (ms < 1000) return `${ms}ms`;
  if (s < 60) return `${Math.round(ms / 100) / 10}s`;
  if (s < 3600) return twoUnits(s, 60, 'm', 's');
  if (s < 2 * 86400) return twoUnits(Math.floor(s / 60), 60, 'h', 'm');
  return twoUnits(Math.floor(s / 3600), 24, 'd', 'h');
}

/** @param {number} count in the small unit @param {number} perLarge @param {string} large @param {string} small */
function twoUnits(count, perLarge, large, small) {
  const rest = count % perLarge;
  return Math.floor(count / perLarge) + large + (rest ? String(rest).padStart(2, '0') + small : '');
}

/** @param {number} ms of the epoch @returns {string} in the browser's zone, with the date unless it is today */
export function time(ms) {
  const at = new Date(ms);
  const two = (/** @type {number} */ n) => String(n).padStart(2, '0');
  const dateOf = (/** @type {Date} */ day) => `${day.getFullYear()}-${two(day.getMonth() + 1)}-${two(day.getDate())}`;
  const clock = [at.getHours(), at.getMinutes(), at.getSeconds()].map(two).join(':');
  return dateOf(at) === dateOf(new Date()) ? clock : `${dateOf(at)} ${clock}`;
}

/** @param {string} word such as RUNNING @returns {string} */
export const sentenceCase = word => word[0].toUpperCase() + word.slice(1).toLowerCase().replaceAll('_', ' ');
