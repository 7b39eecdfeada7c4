import {get, path} from '../lib/api.js';
import {h} from '../lib/dom.js';
import {time} from '../lib/format.js';
import {badge, card, empty, heading} from '../lib/parts.js';
import {changeTable, patchText, watchCard} from '../lib/versions.js';

/** @param {string} base64 */
const fileText = base64 => new TextDecoder().decode(Uint8Array.from(atob(base64), letter => letter.charCodeAt(0)));

/** @type {import('../main.js').Page} */
export default {
  path: '/config/:version',
  needsClew: true,
  refreshMs: 10000,
  async render(params, query) {
    const [status, version] = await Promise.all([get('/config'), get(path`/config/${params.version}`)]);
    /** @type {{number: number}[]} */
    const versions = status.versions;
    const from = query.from ?? versions.find(v => v.number < version.number)?.number;
    const diff = from && await get(`/config/${version.number}/diff`, {from}).catch(error => ({error: error.message}));
    const {main, content} = version.content.files;
    return [
      heading([h('a.above', {href: '#/config'}, 'Config'), `Version ${version.number}`, version.number === status.current && badge('good', 'in force')],
        `${time(version.timeMs)}, by ${version.author} (${version.route})${version.note ? `: ${version.note}` : ''}`,
        version.number !== status.current && h('a.button', {href: `#/config/${status.current}?from=${version.number}`}, 'Changes since')),
      version.watch && watchCard(version.watch),
      diff && card(`Effect, against version ${from}`, diff.error ? empty(diff.error) : changeTable(diff.changes),
        h('span.muted', 'On the cluster as it is now')),
      diff?.patch && card('Changed lines', patchText(diff.patch)),
      card('Scheduler file', main ? h('pre', fileText(content[main])) : empty('There is none, so the defaults apply.'), main && h('span.muted', main.split('/').pop())),
    ];
  },
};
