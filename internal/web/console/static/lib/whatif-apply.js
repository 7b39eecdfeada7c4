// The last step of the What if page: applying a change and following its watch, or the steps for Hadoop.

import {path, post} from './api.js';
import {ask} from './dialogs.js';
import {h} from './dom.js';
import {card, notice, table} from './parts.js';
import {withQuery} from './router.js';
import {watchCard} from './versions.js';

/** The conditions of `clew config apply --watch`, each with its label, its example and the value that it starts with. */
const limits = {
  amWait: ['An application waits for its AM longer than', '5m, or etl=5m', '10m'],
  guaranteeWait: ['A queue waits for its guarantee longer than', '2m, or etl=2m', ''],
  slowdown: ['A job takes longer than its earlier runs by a factor of', '2, or etl=1.5', ''],
  pending: ['For a minute, more memory is pending than', '500g, or etl=100g', ''],
};

/** @param {string} name @param {string[]} texts */
const labelled = (name, [label, placeholder, value]) =>
  h('label.field', label, h('input', {name, placeholder, value, spellcheck: 'false', autocomplete: 'off'}));

/** @param {any} replay */
export function askToApply(replay) {
  const body = [
    labelled('note', ['Note, for the history', 'Why', '']),
    labelled('watch', ['Watch it for', '2h', '2h']),
    h('p', h('strong', `Go back to version ${replay.base} if meanwhile:`)),
    Object.entries(limits).map(([name, texts]) => labelled(name, texts)),
    replay.hasSLAs && h('label', h('input', {type: 'checkbox', name: 'slas', checked: true}), ' One of the site’s SLAs is missed'),
    h('p.sub', 'A condition that is left empty is not watched. Separate several with commas.'),
  ];
  ask({title: 'Apply this change', body, action: 'Apply and watch'}, async answers => {
    const text = (/** @type {string} */ name) => String(answers.get(name)).trim();
    // A comma before a digit and right after one is a decimal comma, which the ResourceManager refuses.
    const list = (/** @type {string} */ name) => text(name).split(/\s+,\s*|,\s+|(?<!\d),|,(?!\d)/).filter(Boolean);
    const conditions = Object.fromEntries(Object.keys(limits).map(name => [name, list(name)]));
    const terms = {...conditions, note: text('note'), watch: text('watch'), slas: answers.has('slas')};
    const outcome = await post(path`/whatif/replays/${replay.id}/apply`, terms);
    history.replaceState(null, '', withQuery({edits: ''}));
    scrollTo(0, 0);
    return outcome;
  });
}

/** @param {number} number */
const versionLink = number => h('a', {href: `#/config/${number}`}, `version ${number}`);

/** @param {{version: number, replay: any, applied: any}} status of a change that has been applied */
export function appliedCards({version, replay, applied}) {
  const outcome = applied.watch?.outcome ?? '';
  const rollBack = () => ask({
    title: `Go back to version ${replay.base}?`, body: h('p', 'Running containers are not touched.'), action: 'Roll back', danger: true,
  }, () => post(`/config/${replay.base}/rollback`, {base: applied.number}));
  const subject = ['The change is ', versionLink(applied.number)];
  let news = notice(outcome === 'passed' ? 'good' : 'info',
    h('span', subject, outcome ? ', and is in force.' : ', and is in force and being watched. You may close this page.',
      ' The files on disk lack it: ', h('code', 'clew config show'), ' prints the new one.'),
    h('button.button.danger', {onclick: rollBack}, 'Roll back'));
  if (version !== applied.number) {
    const fate = outcome.startsWith('rolled back') ? ', which its watch rolled back' : ', which has been replaced';
    news = notice('warn', h('span', subject, fate, '. Now ', versionLink(version), ' is in force.'));
  }
  return [news, applied.watch && watchCard(applied.watch)];
}

/** @param {string} name @param {string} text */
function save(name, text) {
  const href = URL.createObjectURL(new Blob([text], {type: 'application/xml'}));
  /** @type {HTMLElement} */ (h('a', {href, download: name})).click();
  URL.revokeObjectURL(href);
}

/** @param {{settings: Record<string, string>, file?: string, fileName?: string}} review */
export function hadoopCard({settings, file, fileName = ''}) {
  const download = file && h('button.button.primary', {onclick: () => save(fileName, file)}, `Download ${fileName}`);
  return card('Make the change in Hadoop', [
    h('div.body', h('p', 'clew observe changes nothing in Hadoop, and cannot watch a change or roll it back.'), h('ol',
      h('li', 'Keep a copy of the scheduler’s file, to go back to.'),
      h('li', 'On each ResourceManager, set the values below in that file', file ? ', or replace it with the download.' : '.'),
      h('li', 'Run ', h('code', 'yarn rmadmin -refreshQueues'), '. If Hadoop keeps its queues in a configuration store, ',
        'set the values with ', h('code', 'yarn schedulerconf'), ' instead.'))),
    table([['Setting', ([key]) => h('code', key), 'wrap'], ['Value', ([, value]) => value || 'remove it', 'wrap']], Object.entries(settings)),
  ], download);
}
