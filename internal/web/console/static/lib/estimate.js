// When an application is expected to start and to end.

import {h} from './dom.js';
import {appLink, badge, card} from './parts.js';

/** @param {any} estimate the field of that name in a reply of /clew/v1/apps/{app}/why */
export function estimateCard(estimate) {
  /** @param {string} label @param {string | undefined} text */
  const line = (label, text) => text && h('p', h('strong', `${label}: `), text);
  const after = estimate.after?.app;
  return card(estimate.start ? 'When it will start' : 'When it will end', h('div.body.estimate',
    h('p.lead', estimate.start || estimate.end),
    estimate.restsOn && h('p', estimate.restsOn, after && [' ', appLink(after, 'Open that application')]),
    line('If the suggestion is applied', estimate.ifApplied?.start),
    estimate.start && line('Its end', estimate.end),
    estimate.risk && h('p', badge('bad', 'SLA at risk'), ' ', estimate.risk)));
}
