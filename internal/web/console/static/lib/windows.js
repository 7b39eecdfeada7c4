// The windows in which queues have other settings.

import {h} from './dom.js';
import {duration} from './format.js';
import {badge, card, table} from './parts.js';

/** @param {{open: boolean, inForce: boolean}} window */
const stateOf = ({open, inForce}) => (inForce ? badge('good', open ? 'In force' : 'Lead time') : badge('plain', 'Not in force'));

/** @param {any} [windows] those of a reply of /clew/v1/queues, which has none where the configuration has none */
export const windowsCard = windows => windows && card('Windows', [h('div.body', h('p', windows.sentence)), table([
  ['Window', window => window.name],
  ['State', stateOf],
  [`When, in ${windows.zone}`, window => window.when, 'grow'],
  ['Lead time', window => (window.leadMs ? duration(window.leadMs) : 'none'), 'wide'],
  ['Next change', window => window.status, 'wide'],
], windows.windows)]);
