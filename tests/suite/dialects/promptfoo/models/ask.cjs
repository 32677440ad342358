module.exports = ({ vars }) => ({ prompt: [{ role: "user", content: `About ${vars.topic}` }] });
