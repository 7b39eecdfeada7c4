// What both pages on the queue configuration's versions show.

import {duration} from './format.js';
import {badge} from './parts.js';

/** @typedef {{startMs: number, durationMs: number, outcome: string}} Watch */

/** @param {Watch} [watch] */
export function watchBadge(watch) {
  if (!watch) return null;
  if (!watch.outcome) return badge('warn', `watched, ${duration(watch.startMs + watch.durationMs - Date.now())} left`);
  if (watch.outcome.startsWith('rolled back')) return badge('bad', 'rolled back', watch.outcome);
  return watch.outcome === 'passed' ? badge('good', 'watch passed') : badge('plain', 'watch ended', watch.outcome);
}
