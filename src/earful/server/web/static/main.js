// Starts the page. Imports point one way:
//
//   view/, sheet/   show the state, and turn what the user does into changes of it
//   work/           talks to the server and the microphone, and writes what comes into the state
//   state/          what the page knows, and what of it the browser keeps
//   text/           pure functions on transcripts

import "./sheet/correcting.js";
import "./sheet/downloads.js";
import "./sheet/film.js";
import "./sheet/finder.js";
import "./sheet/heading.js";
import "./sheet/keys.js";
import "./sheet/marks.js";
import "./sheet/speakers.js";
import "./sheet/subtitles.js";
import "./view/connection.js";
import "./view/list.js";
import "./view/options.js";
import "./view/start.js";
import "./view/toasts.js";
import { load } from "./state/library.js";
import { followAddress } from "./view/navigation.js";
import { watchServer } from "./work/api.js";
import { resumeJobs } from "./work/jobs.js";
import { startRunner } from "./work/runner.js";

watchServer();
startRunner();
await load();
followAddress();
resumeJobs();
