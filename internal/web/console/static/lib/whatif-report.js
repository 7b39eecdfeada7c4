// Shows the report of a replay: the document that `clew replay` prints.

import {h} from './dom.js';
import {andMore, card, table} from './parts.js';

/** @typedef {{Heading: string, Text?: string[], Items?: string[], Rows?: string[][]}} Section */

/** These come first. The downloaded report has the tables beyond the limit. */
const leading = ['Who gains', 'Who pays', 'Users who gain', 'Users who pay'];
const mostDetails = 60;

/** @param {string} text */
const cell = text => (text.startsWith('MISSED') || text.endsWith(' (worse)') ? h('strong.failure', text) : text);

/** @param {string[][]} rows the header first */
function rowTable([header, ...rows]) {
  /** @param {string} title @param {number} i @returns {import('./parts.js').Column<string[]>} */
  const column = (title, i) => [title, row => cell(row[i] ?? ''), 'wrap'];
  return table(header.map(column), rows);
}

/** @param {Section} section */
const words = ({Text, Items}) => [Text?.map(text => h('p', text)), Items && h('ul', Items.map(item => h('li', item)))];

/** @param {Section} section */
const sectionCard = section => card(section.Heading, [
  (section.Text || section.Items) && h('div.body.lines', words(section)),
  section.Rows && rowTable(section.Rows),
]);

/** @param {Section[]} sections */
export function reportCards(sections) {
  const named = (/** @type {string} */ heading) => sections.filter(section => section.Heading === heading);
  const [basis, inShort] = named('');
  const rest = sections.filter(section => section !== basis && section !== inShort && !['SLAs', ...leading].includes(section.Heading));
  return [
    card(null, h('div.body', h('p.lead', inShort.Text), h('div.muted.lines', words(basis)))),
    h('div.pairs', leading.flatMap(named).map(sectionCard)),
    named('SLAs').map(sectionCard),
    h('details', h('summary', 'How sure this is, and each queue’s figures'),
      h('div.stack', rest.slice(0, mostDetails).map(sectionCard), andMore(rest.length - mostDetails))),
  ];
}
