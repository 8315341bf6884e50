// An HTTP/2 origin on Node's own server. It prints its port, and then a line of JSON for each thing that happens.
// Usage: node node_origin.js KEY_AND_CERTIFICATE OPTIONS_AS_JSON
const crypto = require("crypto");
const fs = require("fs");
const http2 = require("http2");

const pem = fs.readFileSync(process.argv[2]);
const server = http2.createSecureServer({key: pem, cert: pem, ...JSON.parse(process.argv[3])});
const say = (what) => fs.writeSync(1, JSON.stringify(what) + "\n");
let sessions = 0;

server.on("connection", () => say({event: "open"}));
server.on("session", (session) => {
    session.number = ++sessions;
    session.on("error", () => {});
});
server.on("stream", (stream, headers) => {
    const url = new URL(headers[":path"], "https://origin.test");
    const session = stream.session;
    stream.on("error", () => {});
    if (stream.destroyed || stream.closed) return;
    stream.on("close", () => say({event: "stream-close", path: headers[":path"]}));
    // With ?goaway the connection starts to close, gracefully, as soon as this request arrives.
    if (url.searchParams.has("goaway")) session.close();
    if (url.pathname === "/stall") return stream.pause();
    if (url.pathname === "/early") {
        // Node resets the stream, with no error, once it has answered a request whose body was not read.
        stream.respond({":status": 401});
        return stream.end("who are you?\n");
    }
    if (url.pathname === "/events") {
        let left = Number(url.searchParams.get("count") ?? Infinity);
        stream.respond({":status": 200, "content-type": "text/event-stream"});
        const timer = setInterval(() => (left-- > 0 ? stream.write("data: tick\n") : stream.end()), 30);
        return stream.on("close", () => clearInterval(timer));
    }
    if (url.pathname === "/quiet") return stream.respond({":status": 200});
    if (url.pathname === "/flood") {
        stream.respond({":status": 200});
        return fs.createReadStream("/dev/zero").pipe(stream);
    }
    const hash = crypto.createHash("sha256");
    stream.on("data", (data) => hash.update(data));
    stream.on("end", () => {
        if (stream.aborted) return;
        say({event: "applied", path: headers[":path"], key: headers["x-key"], session: session.number});
        setTimeout(() => {
            if (stream.destroyed || stream.closed) return;
            stream.respond({":status": 200});
            stream.end(hash.digest("hex") + "\n");
        }, Number(url.searchParams.get("delay")));
    });
});
server.listen(0, "127.0.0.1", () => say({event: "listening", port: server.address().port}));
