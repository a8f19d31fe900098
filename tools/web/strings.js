// The page's words, in English and Chinese.

import { load, save } from "./saved.js";

const count = (n) => n.toLocaleString("en");
const counted = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
const range = (first, last) => (last > first ? `${first}–${last}` : `${first}`);
const enUnit = (unit) => (first, last) => `${unit}${last > first ? "s" : ""} ${range(first, last)}`;
const zhUnit = (unit) => (first, last) => `第 ${range(first, last)} ${unit}`;

const STRINGS = {
  newChat: ["New chat", "新对话"],
  restore: ["Bring back the last chat", "恢复上一段对话"],
  welcome: ["Ask about a long document", "向长文档提问"],
  welcomeMore: [
    "Drop in a book, a manual or a log. Each answer shows the passages that it came from. " +
      "With no file, this is a plain chat.",
    "拖入一本书、一份手册或一段日志，每个回答都会标明出处。不选文件时，就是普通对话。",
  ],
  formats: [
    "PDF, Office files, EPUB, HTML, mail, text, code and archives",
    "支持 PDF、Office 文档、EPUB、HTML、邮件、文本、代码和压缩包",
  ],
  unreachable: ["The server cannot be reached. Check that it is running.", "无法连接服务器，请确认它仍在运行。"],
  refused: [(status) => `The server answered with status ${status}.`, (status) => `服务器返回了状态码 ${status}。`],
  unsaved: [
    "The browser has no room for this chat, so a reload would lose its latest turns.",
    "浏览器无法保存这段对话，刷新页面会丢失最近的内容。",
  ],

  key: ["API key", "API 密钥"],
  keyTitle: ["This server needs a key", "此服务器需要密钥"],
  keyHelp: [
    "Enter the one that it was started with. It is kept until you close this tab.",
    "请输入启动服务器时设置的密钥。密钥只保留到此标签页关闭。",
  ],
  keyWrong: ["That key was not accepted.", "密钥不正确。"],
  keyUse: ["Continue", "继续"],

  files: ["Files", "文件"],
  addFiles: ["Add files", "添加文件"],
  chooseFiles: ["Choose files", "选择文件"],
  orDrop: ["or drop or paste them", "也可以拖入或粘贴"],
  dropHere: ["Drop to add", "松开即可添加"],
  folder: ["A folder cannot be uploaded. Drop its files, or a zip of it.", "无法上传文件夹，请拖入其中的文件，或先打包成 zip。"],
  uploadFailed: [
    "The upload broke off. Check that the server is running, and that the file is within its limit.",
    "上传中断。请确认服务器仍在运行，且文件大小未超出限制。",
  ],
  uploading: ["Uploading", "正在上传"],
  waiting: ["Waiting", "排队中"],
  reading: ["Reading", "正在读取"],
  indexing: ["Indexing", "正在建立索引"],
  fileReady: [(name) => `${name} is ready.`, (name) => `${name} 已就绪。`],
  tokens: [(n) => counted(n, "token"), (n) => `${count(n)} token`],
  pageCount: [(n) => counted(n, "page"), (n) => `${count(n)} 页`],
  include: [(name) => `Ask about ${name}`, (name) => `提问时使用 ${name}`],
  remove: [(name) => `Delete ${name}`, (name) => `删除 ${name}`],
  confirmRemove: [(name) => `Delete ${name} from the server?`, (name) => `要从服务器上删除 ${name} 吗？`],

  cache: ["KV cache in use", "KV 缓存占用"],
  gpu: ["GPU", "显存"],
  ram: ["RAM", "内存"],
  disk: ["Disk", "磁盘"],
  peak: [(size) => `peak ${size}`, (size) => `峰值 ${size}`],
  unused: ["not used", "未使用"],

  question: ["Question", "问题"],
  askHint: ["Ask a question", "输入问题"],
  send: ["Ask", "发送"],
  stop: ["Stop", "停止"],
  noFile: ["No file is chosen, so this is a plain chat.", "未选择文件，当前为普通对话。"],
  scope: [(names) => `Asking about ${names.join(", ")}`, (names) => `提问范围：${names.join("、")}`],
  whole: ["Whole text", "通读全文"],
  wholeHelp: [
    "The next question goes through every section, which can take minutes.",
    "下一个问题将逐段通读全文，可能需要几分钟。",
  ],
  waitingForFiles: ["Waiting for the files to be read", "等待文件读取完成"],
  working: ["Working", "正在处理"],
  seconds: [(n) => `${n} s`, (n) => `${n} 秒`],
  fileLost: [
    (name) => `${name} could not be read, so the question was not sent.`,
    (name) => `${name} 未能读取，问题没有发送。`,
  ],
  reasoning: ["Reasoning", "思考过程"],
  stopped: ["Stopped.", "已停止。"],
  brokeOff: ["The connection broke before the answer was complete.", "回答尚未完成，连接已中断。"],
  empty: ["The model gave no answer.", "模型没有给出回答。"],
  cut: [
    "The answer was cut off at the limit on its length. The server's --max-tokens raises it.",
    "回答达到长度上限，已被截断。可用服务器的 --max-tokens 调高上限。",
  ],
  looped: ["The answer was repeating itself, and was ended.", "回答陷入重复，已被终止。"],
  doubtful: [
    "This answer may be wrong, as the passages do not bear it out well. Check the sources.",
    "原文不足以支持这个回答，它可能有误，请核对出处。",
  ],
  coverage: [
    (c) =>
      `Went through ${counted(c.tokens, "token")} in ${counted(c.sections, "section")}, of which ` +
      `${count(c.contributing)} had something to say.`,
    (c) => `已通读 ${count(c.tokens)} token，共 ${count(c.sections)} 段，其中 ${count(c.contributing)} 段有相关内容。`,
  ],
  notesCut: [(n) => `The notes on ${counted(n, "section")} were cut short.`, (n) => `有 ${count(n)} 段的笔记被截断。`],
  copy: ["Copy", "复制"],
  copied: ["Copied", "已复制"],
  again: ["Ask again", "重新提问"],

  sources: ["Sources", "出处"],
  more: [(n) => `${count(n)} more`, (n) => `另外 ${count(n)} 处`],
  used: ["used", "已采用"],
  thisChat: ["This chat", "本次对话"],
  map: ["Where the evidence lay", "证据在全文中的位置"],
  match: [(percent) => `match ${percent}%`, (percent) => `相关度 ${percent}%`],
  atLines: [enUnit("line"), zhUnit("行")],
  atPages: [enUnit("page"), zhUnit("页")],
  atSheets: [enUnit("sheet"), zhUnit("个工作表")],
  atSlides: [enUnit("slide"), zhUnit("张幻灯片")],
  atCells: [enUnit("cell"), zhUnit("个单元格")],

  page: ["Page", "页码"],
  document: ["Document", "文档"],
  close: ["Close the document", "关闭文档"],
  loading: ["Loading…", "正在加载…"],
};

const preferred = navigator.languages.find((tag) => /^(en|zh)\b/i.test(tag)) ?? "en";
let chinese = load("chinese", /^zh/i.test(preferred));
const listeners = [];

export function t(name, ...values) {
  const string = STRINGS[name][chinese ? 1 : 0];
  return typeof string === "function" ? string(...values) : string;
}

export const isChinese = () => chinese;

// Calls `redraw` now, and after each change of language.
export function inEachLanguage(redraw) {
  listeners.push(redraw);
  redraw();
}

export function switchLanguage() {
  chinese = !chinese;
  save("chinese", chinese);
  for (const redraw of listeners) redraw();
}

export function formatBytes(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  const value = bytes / 1024 ** power;
  return `${Number(value.toFixed(value < 10 ? 1 : 0))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

// "page 3", or the sheets, slides or cells that a document of this name has in place of pages.
export function formatPages(name, first, last = first) {
  if (/\.(xls\w*|ods)$/i.test(name)) return t("atSheets", first, last);
  if (/\.(ppt\w*|odp)$/i.test(name)) return t("atSlides", first, last);
  return t(/\.ipynb$/i.test(name) ? "atCells" : "atPages", first, last);
}
