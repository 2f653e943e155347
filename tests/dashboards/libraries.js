// What is bundled as the global `grafana`. With `import`, esbuild would refuse the names that
// scenes looks for in other releases of Grafana.
module.exports = {
  lastValueFrom: require("rxjs").lastValueFrom,
  ...require("@grafana/scenes"),
  ...require("@grafana/data"),
};
